#pragma once

#include <string>

#include "datasets/jinja/value.h"

// The operators, methods and functions of the subset. A name outside it throws InputError.
namespace graft::jinja {

struct Arguments {
  List positional;
  Dict named;

  // Throws InputError if there are others than these.
  List Bind(std::initializer_list<const char*> names) const;
};

template <typename T>
bool Is(const Value& value) {
  return value.If<T>() != nullptr;
}

inline bool IsAbsent(const Value& value) { return Is<Value::Undefined>(value) || Is<Value::None>(value); }

// Of two strings or two numbers.
bool IsLess(const Value& first, const Value& second);

Value ApplyOperator(const std::string& symbol, const Value& left, const Value& right);
Value Slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

Value CallMethod(const std::string& name, const Value& subject, const Arguments& arguments);
Value CallFunction(const std::string& name, const Arguments& arguments);

}  // namespace graft::jinja
