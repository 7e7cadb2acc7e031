#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/json.h"

namespace graft::jinja {

class Value;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;  // In the order of insertion, as Python's.

// The arguments of json.dumps.
struct JsonStyle {
  int indent = -1;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
  bool ensure_ascii = false;
};

// What a template computes with. It behaves as the Python value would, or throws InputError. Copies are
// cheap.
class Value {
 public:
  struct Undefined {};
  struct None {};
  // The one kind that can change. It may not be put inside anything, so there are no cycles.
  struct Namespace {
    Dict* fields;
  };

  Value() = default;
  Value(None none) : data_(none) {}
  Value(Namespace space) : data_(space) {}
  Value(bool flag) : data_(flag) {}
  Value(int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items);
  Value(Dict fields);
  // `json` may hold number literals (datasets/record_json.h), which print as they were typed.
  static Value FromJson(const OrderedJson& json);

  // T is one of the above. Null if the value is of another kind.
  template <typename T>
  const T* If() const {
    if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, List> || std::is_same_v<T, Dict>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared == nullptr ? nullptr : shared->get();
    } else {
      return std::get_if<T>(&data_);
    }
  }

  template <typename T>
  const T& As() const {
    if (const T* value = If<T>()) return *value;
    throw InputError("{} cannot be used there", Kind());
  }

  const char* Kind() const;
  // About the bytes that it would take written out, and so the most work that anything can do with it.
  size_t weight() const { return weight_; }

  bool IsTrue() const;
  // Empty unless the value is a boolean, an integer or a float.
  std::optional<long double> ToNumber() const;
  bool operator==(const Value& other) const;
  // As {{ }} prints it.
  std::string Text() const;
  // As Python's repr().
  std::string ToRepr() const;
  // As json.dumps.
  std::string ToJson(const JsonStyle& style = {}, int depth = 0) const;
  // What a loop would go through.
  List Items() const;
  // value[key], or undefined.
  Value At(const Value& key) const;

 private:
  void Include(const Value& part, size_t key_bytes);

  std::variant<Undefined, None, Namespace, bool, int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>>
      data_;
  std::shared_ptr<const std::string> literal_;  // A float's spelling in a record, if it comes from one.
  size_t weight_ = 8;
  int depth_ = 0;
};

// A rendering has used up its budget of work.
class WorkLimitError : public InputError {
 public:
  using InputError::InputError;
};

inline constexpr size_t kValueLimitBytes = 64 << 20;

// Null if there is no such key.
const Value* Find(const Dict& fields, std::string_view key);
void Set(Dict& fields, const std::string& key, Value value);

}  // namespace graft::jinja
