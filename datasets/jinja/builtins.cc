#include "datasets/jinja/builtins.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "common/text.h"
#include "datasets/tokenizer/unicode.h"

namespace graft::jinja {
namespace {

long double RequireNumber(const Value& value) {
  if (const std::optional<long double> number = value.ToNumber()) return *number;
  throw InputError("{} is not a number", value.Kind());
}

// Unlike std::string::find, it takes linear time.
size_t Search(std::string_view text, std::string_view wanted, size_t from = 0) {
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

// Small enough that no operator overflows.
int64_t SmallInteger(const Value& value) {
  const int64_t number = value.As<int64_t>();
  if (number < -INT32_MAX || number > INT32_MAX)
    throw InputError("arithmetic on {} is not supported", number);
  return number;
}

bool Contains(const Value& whole, const Value& part) {
  if (const auto* text = whole.If<std::string>())
    return Search(*text, part.As<std::string>()) != std::string_view::npos;
  const List items = whole.Items();
  return std::ranges::contains(items, part);
}

std::string Strip(std::string_view text, const Value& letters, bool left, bool right) {
  // Python's str.isspace()
  static const List kSpaces = Value(
                                  " \t\n\r\v\f\x1c\x1d\x1e\x1f\u0085\u00a0\u1680\u2000\u2001\u2002\u2003"
                                  "\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
                                  "\u2028\u2029\u202f\u205f\u3000")
                                  .Items();
  const List given = IsAbsent(letters) ? List() : letters.Items();
  if (given.size() > 256) throw InputError("it strips too many characters");
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const Value& letter : IsAbsent(letters) ? kSpaces : given) {
      const auto& bytes = letter.As<std::string>();
      if (left && text.starts_with(bytes)) text.remove_prefix(bytes.size());
      if (right && text.ends_with(bytes)) text.remove_suffix(bytes.size());
    }
  }
  return std::string(text);
}

List Split(const std::string& text, const std::string& separator, size_t split_limit) {
  if (separator.empty()) throw InputError("it splits at an empty string");
  List parts;
  for (size_t at = 0, end = 0; end != std::string::npos; at = end + separator.size()) {
    end = parts.size() < split_limit ? Search(text, separator, at) : std::string::npos;
    parts.emplace_back(text.substr(at, end - at));
    if (parts.size() * sizeof(Value) > kValueLimitBytes)
      throw InputError("it splits a string into too many parts");
  }
  return parts;
}

std::string JoinItems(const List& items, const std::string& separator) {
  if (items.size() * separator.size() > kValueLimitBytes) throw InputError("it joins too much");
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), &Value::Text);
  return Join(texts, separator);
}

std::string ChangeCase(std::string_view text, bool upper) {
  std::string changed;
  while (!text.empty()) {
    const int32_t point = CodePointOf(TakeCharacter(text));
    AppendCodePoint(upper ? utf8proc_toupper(point) : utf8proc_tolower(point), changed);
  }
  return changed;
}

// The argument of startswith and endswith is a string or a tuple of them.
bool HasAffix(const std::string& text, const Value& affixes, bool at_start) {
  return std::ranges::any_of(Is<List>(affixes) ? affixes.As<List>() : List{affixes}, [&](const Value& affix) {
    return at_start ? text.starts_with(affix.As<std::string>()) : text.ends_with(affix.As<std::string>());
  });
}

size_t GetSplitLimit(const Value& count) {
  return IsAbsent(count) || SmallInteger(count) < 0 ? SIZE_MAX : static_cast<size_t>(SmallInteger(count));
}

std::optional<Value> CallStringMethod(const std::string& name, const std::string& text,
                                      const Arguments& arguments) {
  const auto only = [&] { return arguments.Bind({""})[0]; };
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return Strip(text, only(), name != "rstrip", name != "lstrip");
  if (name == "startswith" || name == "endswith") return HasAffix(text, only(), name == "startswith");
  if (name == "upper" || name == "lower") return ChangeCase(text, name == "upper");
  if (name == "capitalize") {
    std::string_view rest = text;
    const std::string first = rest.empty() ? "" : ChangeCase(TakeCharacter(rest), true);
    return first + ChangeCase(rest, false);
  }
  if (name == "join") return JoinItems(only().Items(), text);
  if (name == "split") {
    const List bound = arguments.Bind({"sep", "maxsplit"});
    return Split(text, bound[0].As<std::string>(), GetSplitLimit(bound[1]));
  }
  if (name == "replace") {
    const List bound = arguments.Bind({"old", "new", "count"});
    return JoinItems(Split(text, bound[0].As<std::string>(), GetSplitLimit(bound[2])),
                     bound[1].As<std::string>());
  }
  return std::nullopt;
}

Value ApplyFloatOperator(const std::string& symbol, const Value& left, const Value& right) {
  const auto a = static_cast<double>(RequireNumber(left));
  const auto b = static_cast<double>(RequireNumber(right));
  if (symbol == "+" || symbol == "-") return symbol == "+" ? a + b : a - b;
  if (symbol == "*") return a * b;
  if (symbol != "/") throw InputError("the operator {} is not supported for floats", symbol);
  if (b == 0) throw InputError("it divides by zero");
  return a / b;
}

Value RepeatText(const std::string& text, int64_t count) {
  if (count > 0 && count * std::max<size_t>(1, text.size()) > kValueLimitBytes)
    throw InputError("it repeats a string too often");
  std::string repeated;
  for (int64_t i = 0; i < count && !text.empty(); ++i) repeated += text;
  return repeated;
}

// The date is fixed, so that examples do not change from day to day. It is the default of Llama 3's
// templates.
std::string FormatFixedDate(const std::string& format) {
  const std::tm date{.tm_mday = 26, .tm_mon = 6, .tm_year = 124, .tm_wday = 5, .tm_yday = 207, .tm_zone = ""};
  std::array<char, 256> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), &date)};
}

}  // namespace

List Arguments::Bind(std::initializer_list<const char*> names) const {
  List bound = positional;
  size_t used = positional.size();
  for (size_t i = bound.size(); i < names.size(); ++i) {
    const Value* value = Find(named, names.begin()[i]);
    bound.push_back(value == nullptr ? Value() : *value);
    used += value == nullptr ? 0 : 1;
  }
  if (bound.size() > names.size() || used < positional.size() + named.size())
    throw InputError("it passes an argument that is not supported");
  return bound;
}

bool IsLess(const Value& first, const Value& second) {
  if (const auto* text = first.If<std::string>()) return *text < second.As<std::string>();
  return RequireNumber(first) < RequireNumber(second);
}

Value ApplyOperator(const std::string& symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") return (left == right) == (symbol == "==");
  if (symbol == "in" || symbol == "not in") return Contains(right, left) == (symbol == "in");
  if (symbol == "~") return left.Text() + right.Text();
  if (symbol == "+" && Is<std::string>(left)) return left.As<std::string>() + right.As<std::string>();
  if (symbol == "+" && Is<List>(left)) {
    List joined = left.As<List>();
    std::ranges::copy(right.As<List>(), std::back_inserter(joined));
    return joined;
  }
  if (symbol[0] == '<') return IsLess(left, right) || (symbol == "<=" && left == right);
  if (symbol[0] == '>') return IsLess(right, left) || (symbol == ">=" && left == right);
  if (symbol == "*" && Is<std::string>(left)) return RepeatText(left.As<std::string>(), SmallInteger(right));
  if (symbol == "/" || Is<double>(left) || Is<double>(right)) return ApplyFloatOperator(symbol, left, right);
  const int64_t a = SmallInteger(left);
  const int64_t b = SmallInteger(right);
  if (symbol == "+" || symbol == "-") return symbol == "+" ? a + b : a - b;
  if (symbol == "*") return a * b;
  if (b == 0) throw InputError("it divides by zero");
  const int64_t remainder = (a % b + b) % b;
  return symbol == "%" ? remainder : (a - remainder) / b;
}

Value Slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const List items = Is<std::string>(sequence) ? sequence.Items() : sequence.As<List>();
  const int64_t count = std::ssize(items);
  const int64_t stride = IsAbsent(step) ? 1 : SmallInteger(step);
  if (stride == 0) throw InputError("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_low) {
    if (IsAbsent(given)) return is_low ? lowest : lowest + count;
    return std::clamp(SmallInteger(given) + (SmallInteger(given) < 0 ? count : 0), lowest, lowest + count);
  };
  List part;
  for (int64_t i = bound(start, stride > 0), end = bound(stop, stride < 0); stride > 0 ? i < end : i > end;
       i += stride)
    part.push_back(items[i]);
  return Is<std::string>(sequence) ? Value(JoinItems(part, "")) : Value(part);
}

Value CallMethod(const std::string& name, const Value& subject, const Arguments& arguments) {
  if (const auto* text = subject.If<std::string>()) {
    if (const std::optional<Value> result = CallStringMethod(name, *text, arguments)) return *result;
  } else if (const auto* fields = subject.If<Dict>()) {
    if (name == "get") {
      const List bound = arguments.Bind({"", ""});
      const Value found = subject.At(bound[0]);
      return !Is<Value::Undefined>(found)      ? found
             : arguments.positional.size() > 1 ? bound[1]
                                               : Value::None();
    }
    if (name == "keys") return subject.Items();
    if (name == "items" || name == "values") {
      List items;
      for (const auto& [key, field] : *fields) items.push_back(name == "items" ? List{key, field} : field);
      return items;
    }
  }
  throw InputError("the method {} of {} is not supported", name, subject.Kind());
}

Value CallFunction(const std::string& name, const Arguments& arguments) {
  if (name == "raise_exception")
    throw InputError("it refuses this conversation: {}", arguments.Bind({"message"})[0].Text());
  if (name == "strftime_now") return FormatFixedDate(arguments.Bind({"format"})[0].As<std::string>());
  if (name == "dict") {
    Dict fields = arguments.positional.empty() ? Dict() : arguments.positional[0].As<Dict>();
    for (const auto& [key, field] : arguments.named) Set(fields, key, field);
    return fields;
  }
  if (name != "range") throw InputError("the function {} is not supported", name);
  constexpr int64_t kRangeLimit = 100'000;  // As in Jinja's sandbox.
  const List bound = arguments.Bind({"", "", ""});
  const int64_t stop = SmallInteger(bound[IsAbsent(bound[1]) ? 0 : 1]);
  const int64_t step = IsAbsent(bound[2]) ? 1 : SmallInteger(bound[2]);
  List numbers;
  for (int64_t i = IsAbsent(bound[1]) ? 0 : SmallInteger(bound[0]); step >= 0 ? i < stop : i > stop;
       i += step) {
    if (std::ssize(numbers) == kRangeLimit) throw InputError("a range has more than {} numbers", kRangeLimit);
    numbers.emplace_back(i);
  }
  return numbers;
}

}  // namespace graft::jinja
