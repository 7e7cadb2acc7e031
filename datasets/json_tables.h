#pragma once

#include <optional>
#include <vector>

#include "common/json.h"
#include "datasets/records.h"

namespace graft {

// The rows of a whole table that is stored in one JSON object: by column (a list or an object for each
// field), by index (an object for each row), or as "columns" and "data". Empty if `object` is no such table
// with one of the `layouts`. Throws InputError.
std::optional<std::vector<OrderedJson>> ExpandJsonTable(const OrderedJson& object,
                                                        std::span<const FieldNames> layouts);

// Where the fields of the first layout that fits are among the keys of `object`.
std::optional<FieldPlaces> FindJsonFields(const OrderedJson& object, std::span<const FieldNames> layouts);
FieldNames ListJsonKeys(const OrderedJson& object);

}  // namespace graft
