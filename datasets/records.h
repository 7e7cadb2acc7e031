#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datasets/data_file.h"

namespace graft {

// One row or object of a user's file, reduced to the fields that were asked for.
struct Record {
  size_t line = 0;                                 // Where it starts.
  size_t layout = 0;                               // Which of the wanted layouts the file has.
  std::vector<std::optional<std::string>> values;  // In that layout's order. Empty for JSON's null.
  // Set for each of RecordQuery::optional_fields that is among `unused_fields`. It has no elements if those
  // have none.
  std::vector<std::optional<std::string>> optional_values;
  std::vector<std::string> unused_fields;  // The names of the fields outside the layout that are not blank.
};

using FieldNames = std::vector<std::string>;

struct RecordQuery {
  std::vector<FieldNames> layouts;   // The first that the file has is used.
  std::vector<std::string> columns;  // For a table with no header.
  std::vector<std::string> optional_fields;
  // The keys to set if no layout fits. If it is empty, the error names a missing field of the first layout.
  std::string templates_key = "data.prompt and data.completion, or data.text";
};

using RecordVisitor = std::function<void(const Record&)>;

// Reads CSV, TSV, JSON Lines or a JSON array as the ending of the name says. No record is dropped or merged:
// whatever is broken or ambiguous is an InputError with the file and the line.
void ReadRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit);

// Where a field is among a file's `names`, ignoring case and outer spaces if need be.
std::optional<size_t> FindField(const std::string& field, std::span<const std::string> names);

// The same for each field of the first layout that fits. A field such as answers.text[0] that is not a name
// is a name and a path into its value.
struct FieldPlaces {
  size_t layout;
  std::vector<size_t> indices;
  std::vector<std::string> paths;  // One for each index, and empty unless the field is nested.
};
std::optional<FieldPlaces> FindFields(std::span<const FieldNames> layouts,
                                      std::span<const std::string> names);

// Selects the fields of `query` from the `values` of one row, which have those `names`. Throws InputError.
Record BuildRecord(const RecordQuery& query, const FieldPlaces& places, std::span<const std::string> names,
                   std::span<const std::optional<std::string>> values);

// Says which field is not among `names`. `kind` is "column" or "key".
std::string DescribeMissingField(const RecordQuery& query, std::span<const FieldNames> layouts,
                                 std::span<const std::string> names, std::string_view kind);

}  // namespace graft
