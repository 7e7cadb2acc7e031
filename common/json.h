#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "common/error.h"

namespace graft {

// Sorted by key. The ordered kind searches linearly, which a vocabulary of 150,000 keys cannot afford.
using Json = nlohmann::json;
// For users' records, whose keys a model will see in the order in which they were written.
using OrderedJson = nlohmann::ordered_json;

// Throws InputError, naming `name` and the line, for bad syntax or nesting deeper than 64.
// `first_line` is the line of the file on which `text` starts.
Json ParseJson(std::string_view text, std::string_view name, size_t first_line = 1);

// The same, and it refuses an object of more than 10,000 keys.
OrderedJson ParseOrderedJson(std::string_view text, std::string_view name, size_t first_line = 1);

// Indented by `indent`, or on one line. Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json, int indent = -1);

// The value under `key`, or `fallback` if it is missing or null.
template <typename T>
T ValueOr(const Json& object, const char* key, T fallback) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? std::move(fallback) : found->get<T>();
}

// Runs `read`, which walks the JSON of the file `name`, and reports a missing key or a wrong type as bad
// input.
template <typename Read>
decltype(auto) ReadingJson(std::string_view name, Read&& read) {
  try {
    return At(name, std::forward<Read>(read));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("{} is not valid: {}", name, cause.substr(cause.find("] ") + 2));
  }
}

}  // namespace graft
