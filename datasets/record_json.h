#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/json.h"

// JSON as it appears in users' records. A number that a 64-bit integer would not reproduce digit for digit is
// held as a number literal: a binary value with the characters that were typed.
namespace graft {

// As ParseOrderedJson, and it reads Python's NaN as null and refuses an object that has a key twice.
OrderedJson ParseRecordJson(std::string_view text, std::string_view name, size_t first_line = 1);

// A list or an object in JSON or in Python's syntax, which pandas writes into table cells. Empty for other
// text.
std::optional<OrderedJson> TryParseContainer(std::string_view text);

// With no white space between tokens.
std::string DumpRecordJson(const OrderedJson& json);

// A string's own text, and the JSON of any other value. Empty for null.
std::optional<std::string> ToFieldText(const OrderedJson& json);

// Follows a path such as `.text[0]` or `[-1].content`. Throws InputError if `json` has no such value.
OrderedJson ResolveFieldPath(OrderedJson json, std::string_view path);

}  // namespace graft
