#include "datasets/jinja/filters.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "common/text.h"

namespace graft::jinja {
namespace {

// `path` is absent, an index, or names joined by dots.
Value GetAttribute(Value item, const Value& path) {
  if (IsAbsent(path)) return item;
  if (!Is<std::string>(path)) return item.At(path);
  for (const Value& name : CallMethod("split", path, {{"."}}).Items()) item = item.At(name);
  return item;
}

// Removes the first positional argument, if any, and returns it.
Value TakeFirstArgument(List& arguments) {
  if (arguments.empty()) return {};
  Value first = arguments[0];
  arguments.erase(arguments.begin());
  return first;
}

// select, reject, selectattr and rejectattr
List Select(const std::string& name, const Value& subject, List arguments) {
  const Value attribute = name.ends_with("attr") ? TakeFirstArgument(arguments) : Value();
  const Value test = TakeFirstArgument(arguments);
  List kept = subject.IsTrue() ? subject.Items() : List();
  std::erase_if(kept, [&](const Value& item) {
    const Value tested = GetAttribute(item, attribute);
    return (IsAbsent(test) ? tested.IsTrue() : ApplyTest(test.Text(), tested, {arguments})) !=
           name.starts_with("select");
  });
  return kept;
}

List MapItems(const Value& subject, Arguments arguments) {
  List items = subject.IsTrue() ? subject.Items() : List();
  if (arguments.positional.empty()) {
    const List bound = arguments.Bind({"attribute", "default"});
    for (Value& item : items) {
      item = GetAttribute(item, bound[0]);
      if (Is<Value::Undefined>(item)) item = bound[1];
    }
    return items;
  }
  const std::string filter = TakeFirstArgument(arguments.positional).Text();
  if (filter == "map") throw InputError("map('map') is not supported");
  size_t total_weight = 0;
  for (Value& item : items) {
    item = ApplyFilter(filter, item, arguments);
    total_weight += item.weight();
    if (total_weight > kValueLimitBytes) throw InputError("it makes a value that is too large");
  }
  return items;
}

Value GetSortKey(const Value& item, const Value& attribute, const Value& case_sensitive) {
  const Value key = GetAttribute(item, attribute);
  return Is<std::string>(key) && !case_sensitive.IsTrue() ? CallMethod("lower", key, {}) : key;
}

List SortItems(const List& items, const Value& attribute, const Value& case_sensitive, bool reverse) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : items) keyed.emplace_back(GetSortKey(item, attribute, case_sensitive), item);
  std::ranges::stable_sort(keyed, [&](const auto& first, const auto& second) {
    return reverse ? IsLess(second.first, first.first) : IsLess(first.first, second.first);
  });
  List sorted;
  for (const auto& [key, item] : keyed) sorted.push_back(item);
  return sorted;
}

List RemoveDuplicates(List items, const Arguments& arguments) {
  const List bound = arguments.Bind({"case_sensitive", "attribute"});
  std::set<std::string> seen;
  std::erase_if(items, [&](const Value& item) {
    return !seen.insert(GetSortKey(item, bound[1], bound[0]).ToRepr()).second;
  });
  return items;
}

std::string FormatJson(const Value& subject, const Arguments& arguments) {
  constexpr int64_t kIndentLimit = 16;
  const List bound = arguments.Bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.sort_keys = bound[3].IsTrue(), .ensure_ascii = bound[0].IsTrue()};
  if (!IsAbsent(bound[1])) {
    const int64_t indent = bound[1].As<int64_t>();
    if (indent < 0 || indent > kIndentLimit)
      throw InputError("the indent of tojson must be between 0 and {}", kIndentLimit);
    style.indent = static_cast<int>(indent);
    style.item_separator = ",";
  }
  if (!IsAbsent(bound[2])) {
    style.item_separator = bound[2].At(int64_t{0}).As<std::string>();
    style.key_separator = bound[2].At(int64_t{1}).As<std::string>();
  }
  return subject.ToJson(style);
}

// As in Jinja, a value that is not a number gives 0.
double ConvertToFloat(const Value& subject) {
  if (!Is<std::string>(subject)) return static_cast<double>(subject.ToNumber().value_or(0));
  const std::string_view text = Trim(subject.As<std::string>());
  double number = 0;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : 0;
}

int64_t ConvertToInteger(const Value& subject) {
  if (Is<int64_t>(subject)) return subject.As<int64_t>();
  const double number = ConvertToFloat(subject);
  if (!(std::abs(number) < 0x1p53)) throw InputError("{} is too large for the filter int", number);
  return static_cast<int64_t>(number);
}

std::optional<Value> ApplyFilterWithoutArguments(const std::string& name, const Value& subject) {
  if (name == "length" || name == "count")
    return Is<List>(subject) ? std::ssize(subject.As<List>()) : std::ssize(subject.Items());
  if (name == "first" || name == "last") return Value(subject.Items()).At(int64_t{name == "first" ? 0 : -1});
  if (name == "list") return subject.Items();
  if (name == "string" || name == "safe") return subject.Text();
  if (name == "items") return Is<Value::Undefined>(subject) ? List() : CallMethod(name, subject, {});
  if (name == "upper" || name == "lower" || name == "capitalize") return CallMethod(name, subject.Text(), {});
  if (name == "float") return ConvertToFloat(subject);
  if (name == "int") return ConvertToInteger(subject);
  return std::nullopt;
}

}  // namespace

Value ApplyFilter(const std::string& name, const Value& subject, const Arguments& arguments) {
  if (name == "trim") return CallMethod("strip", subject.Text(), {arguments.Bind({"chars"})});
  if (name == "join") return CallMethod(name, arguments.Bind({"d"})[0].Text(), {{subject}});
  if (name == "replace") return CallMethod(name, subject.Text(), arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return Select(name, subject, arguments.positional);
  if (name == "map") return MapItems(subject, arguments);
  if (name == "unique") return RemoveDuplicates(subject.Items(), arguments);
  if (name == "tojson") return FormatJson(subject, arguments);
  if (name == "sort") {
    const List bound = arguments.Bind({"reverse", "case_sensitive", "attribute"});
    return SortItems(subject.Items(), bound[2], bound[1], bound[0].IsTrue());
  }
  if (name == "dictsort")
    return SortItems(CallMethod("items", subject, {}).Items(), int64_t{0},
                     arguments.Bind({"case_sensitive"})[0],
                     /*reverse=*/false);
  if (name == "default") {
    const List bound = arguments.Bind({"default_value", "boolean"});
    if (!Is<Value::Undefined>(subject) && (subject.IsTrue() || !bound[1].IsTrue())) return subject;
    return Is<Value::Undefined>(bound[0]) ? "" : bound[0];
  }
  if (arguments.positional.empty() && arguments.named.empty()) {
    if (const std::optional<Value> result = ApplyFilterWithoutArguments(name, subject)) return *result;
  }
  throw InputError("the filter {} is not supported", name);
}

bool ApplyTest(const std::string& name, const Value& subject, const Arguments& arguments) {
  const auto operand = [&] { return arguments.Bind({"b"})[0]; };
  if (name == "equalto" || name == "eq" || name == "==") return subject == operand();
  if (name == "ne" || name == "!=") return subject != operand();
  if (name == "in") return ApplyOperator(name, subject, operand()).IsTrue();
  if (name == "sameas") return Is<bool>(subject) == Is<bool>(operand()) && subject == operand();
  if (name == "defined" || name == "undefined") return Is<Value::Undefined>(subject) == (name == "undefined");
  if (name == "none") return Is<Value::None>(subject);
  if (name == "true" || name == "false") return Is<bool>(subject) && subject.IsTrue() == (name == "true");
  if (name == "boolean") return Is<bool>(subject);
  if (name == "integer") return Is<int64_t>(subject);
  if (name == "float") return Is<double>(subject);
  if (name == "number") return subject.ToNumber().has_value();
  if (name == "string") return Is<std::string>(subject);
  if (name == "mapping") return Is<Dict>(subject);
  if (name == "iterable" || name == "sequence") {
    return Is<std::string>(subject) || Is<List>(subject) || Is<Dict>(subject) ||
           Is<Value::Undefined>(subject);
  }
  throw InputError("the test {} is not supported", name);
}

}  // namespace graft::jinja
