#include "datasets/json_tables.h"

#include <algorithm>
#include <map>
#include <set>

#include "datasets/chat/messages.h"
#include "datasets/record_json.h"

namespace graft {
namespace {

using JsonRows = std::vector<OrderedJson>;

bool CanResolve(const OrderedJson& value, const std::string& path) {
  try {
    ResolveFieldPath(value, path);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// A conversation, and a value that a template looks into, belong to one record.
bool IsColumn(const OrderedJson& value, const std::string& path) {
  return value.is_structured() && !value.empty() && !IsMessageValue(value) &&
         (path.empty() || !CanResolve(value, path));
}

std::optional<JsonRows> ExpandColumns(const OrderedJson& table, const FieldPlaces& places) {
  const FieldNames keys = ListJsonKeys(table);
  const OrderedJson& first = table[keys[places.indices[0]]];
  for (size_t i = 0; i < places.indices.size(); ++i) {
    const OrderedJson& column = table[keys[places.indices[i]]];
    if (!IsColumn(column, places.paths[i]) || column.type() != first.type()) return std::nullopt;
  }
  const auto list_row_keys = [](const OrderedJson& column) {
    return std::set(std::from_range, ListJsonKeys(column));
  };
  const std::set<std::string> row_keys = list_row_keys(first);
  std::map<std::string, size_t> row_indices;
  for (const std::string& key : ListJsonKeys(first)) row_indices.emplace(key, row_indices.size());
  JsonRows rows(first.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    const OrderedJson& column = table[keys[index]];
    if (column.type() == first.type() && list_row_keys(column) == row_keys) {
      for (const auto& cell : column.items()) rows[row_indices.at(cell.key())][keys[index]] = cell.value();
    } else if (std::ranges::contains(places.indices, index)) {
      // Two objects with unrelated keys are the fields of one record.
      const auto is_row_key = [&](const std::string& key) { return row_keys.contains(key); };
      if (std::ranges::none_of(ListJsonKeys(column), is_row_key)) return std::nullopt;
      throw InputError("the columns \"{}\" and \"{}\" do not have the same rows: they have {} and {}",
                       keys[places.indices[0]], keys[index], first.size(), column.size());
    }
  }
  return rows;
}

// pandas' orient="split".
JsonRows ExpandSplit(const OrderedJson& names, const OrderedJson& data) {
  constexpr size_t kColumnLimit = 10'000;  // As for the keys of an object.
  if (names.size() > kColumnLimit) throw InputError("\"columns\" has more than {} names", kColumnLimit);
  JsonRows rows;
  for (const OrderedJson& cells : data) {
    if (!cells.is_array() || cells.size() != names.size())
      throw InputError("row {} of \"data\" is not a list of {} values", rows.size() + 1, names.size());
    OrderedJson& row = rows.emplace_back(OrderedJson::object());
    for (size_t i = 0; i < names.size(); ++i) row[ToFieldText(names[i]).value_or("")] = cells[i];
    if (row.size() < names.size()) throw InputError("\"columns\" has a name twice");
  }
  return rows;
}

}  // namespace

FieldNames ListJsonKeys(const OrderedJson& object) {
  FieldNames keys;
  for (const auto& item : object.items()) keys.push_back(item.key());
  return keys;
}

std::optional<FieldPlaces> FindJsonFields(const OrderedJson& object, std::span<const FieldNames> layouts) {
  return FindFields(layouts, ListJsonKeys(object));
}

std::optional<JsonRows> ExpandJsonTable(const OrderedJson& object, std::span<const FieldNames> layouts) {
  if (const std::optional<FieldPlaces> places = FindJsonFields(object, layouts))
    return places->indices.empty() ? std::nullopt : ExpandColumns(object, *places);
  const auto has_list = [&](const char* key) { return object.contains(key) && object[key].is_array(); };
  if (has_list("columns") && has_list("data")) return ExpandSplit(object["columns"], object["data"]);
  if (object.empty() || !std::ranges::all_of(object, &OrderedJson::is_object) ||
      !FindJsonFields(object.front(), layouts))
    return std::nullopt;
  JsonRows rows;
  rows.reserve(object.size());
  for (const OrderedJson& row : object) rows.push_back(row);
  return rows;
}

}  // namespace graft
