#include "datasets/records.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "datasets/json_records.h"
#include "datasets/record_json.h"
#include "datasets/table_records.h"
#include "datasets/text_reader.h"

namespace graft {

namespace {

// The index of the longest name that `field` starts with, and the path that follows it.
std::optional<std::pair<size_t, std::string>> FindNestedField(const std::string& field,
                                                              std::span<const std::string> names) {
  for (size_t end = field.size(); end > 0 && end != std::string::npos;
       end = field.find_last_of(".[", end - 1)) {
    if (const std::optional<size_t> index = FindField(field.substr(0, end), names))
      return std::pair(*index, field.substr(end));
  }
  return std::nullopt;
}

}  // namespace

std::optional<size_t> FindField(const std::string& field, std::span<const std::string> names) {
  for (const bool exact : {true, false}) {
    const auto matches = [&](const std::string& name) {
      if (exact) return name == field;
      return Trim(name).size() == Trim(field).size() && Lower(Trim(name)) == Lower(Trim(field));
    };
    const auto found = std::ranges::find_if(names, matches);
    if (found == names.end()) continue;
    if (std::any_of(found + 1, names.end(), matches))
      throw InputError("more than one field is named \"{}\"", field);
    return found - names.begin();
  }
  return std::nullopt;
}

std::optional<FieldPlaces> FindFields(std::span<const FieldNames> layouts,
                                      std::span<const std::string> names) {
  for (size_t layout = 0; layout < layouts.size(); ++layout) {
    FieldPlaces places{layout, {}};
    for (const std::string& field : layouts[layout]) {
      const auto found = FindNestedField(field, names);
      if (!found) break;
      places.indices.push_back(found->first);
      places.paths.push_back(found->second);
    }
    if (places.indices.size() == layouts[layout].size()) return places;
  }
  return std::nullopt;
}

Record BuildRecord(const RecordQuery& query, const FieldPlaces& places, std::span<const std::string> names,
                   std::span<const std::optional<std::string>> values) {
  Record record{.layout = places.layout};
  for (size_t i = 0; i < places.indices.size(); ++i) {
    std::optional<std::string>& value = record.values.emplace_back(values[places.indices[i]]);
    if (!value || places.paths[i].empty()) continue;
    value = At(query.layouts[places.layout][i],
               [&] { return ToFieldText(ResolveFieldPath(*value, places.paths[i])); });
  }
  std::vector<size_t> unused_indices;
  for (size_t index = 0; index < std::min(names.size(), values.size()); ++index) {
    if (std::ranges::contains(places.indices, index) || !values[index] || Trim(*values[index]).empty() ||
        Trim(names[index]).empty())
      continue;
    record.unused_fields.emplace_back(Trim(names[index]));
    unused_indices.push_back(index);
  }
  if (unused_indices.empty()) return record;
  for (const std::string& field : query.optional_fields) {
    const std::optional<size_t> found = FindField(field, record.unused_fields);
    record.optional_values.push_back(found ? values[unused_indices[*found]] : std::nullopt);
  }
  return record;
}

std::string DescribeMissingField(const RecordQuery& query, std::span<const FieldNames> layouts,
                                 std::span<const std::string> names, std::string_view kind) {
  const std::string listing = fmt::format("Its {}s: {:.400}.", kind, Join(names));
  if (layouts.size() > 1 && !query.templates_key.empty()) {
    return fmt::format("needs templates: set {}, such as \"{{{:.40}}}\". {}", query.templates_key,
                       names.empty() ? "field" : names[0], listing);
  }
  const auto missing = std::ranges::find_if(
      layouts[0], [&](const std::string& field) { return !FindNestedField(field, names); });
  return fmt::format("has no {} \"{}\". {}{}", kind, *missing, listing, Suggestion(*missing, names));
}

void ReadRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit) {
  TextReader start(file);
  start.SkipAll(" \t\n");
  if (start.AtEnd()) throw InputError("{} is empty", file.name);
  if (IsJsonFile(file.name)) {
    if (!query.columns.empty())
      throw InputError("{} is JSON, and data.columns is only for tables", file.name);
    ReadJsonRecords(file, query, visit);
  } else {
    ReadTableRecords(file, query, visit);
  }
}

}  // namespace graft
