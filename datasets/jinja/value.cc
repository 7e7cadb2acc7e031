#include "datasets/jinja/value.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "datasets/record_json.h"
#include "datasets/tokenizer/unicode.h"

namespace graft::jinja {
namespace {

constexpr int kValueDepthLimit = 100;

void RequireBearable(size_t weight, int depth = 0) {
  if (weight > kValueLimitBytes || depth > kValueDepthLimit)
    throw InputError("it makes a value that is too large");
}

std::string QuoteAsPython(std::string_view text) {
  const char quote = text.contains('\'') && !text.contains('"') ? '"' : '\'';
  std::string quoted(1, quote);
  while (!text.empty()) {
    const std::string_view character = TakeCharacter(text);
    const int32_t point = CodePointOf(character);
    if (const size_t index = std::string_view("\n\r\t").find(character); index != std::string_view::npos) {
      quoted += {'\\', "nrt"[index]};
    } else if (point == quote || point == '\\') {
      quoted += {'\\', character[0]};
    } else if (point < ' ' || (point >= 0x7f && point <= 0xa0) || point == 0xad) {
      quoted += fmt::format("\\x{:02x}", point);
    } else {
      quoted += character;
    }
  }
  return quoted + quote;
}

}  // namespace

const Value* Find(const Dict& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &Dict::value_type::first);
  return found == fields.end() ? nullptr : &found->second;
}

void Set(Dict& fields, const std::string& key, Value value) {
  const auto found = std::ranges::find(fields, key, &Dict::value_type::first);
  (found == fields.end() ? fields.emplace_back(key, Value()) : *found).second = std::move(value);
}

Value::Value(std::string text) : weight_(text.size() + 8) {
  RequireBearable(weight_);
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) Include(item, 0);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict fields) {
  for (const auto& [key, field] : fields) Include(field, key.size());
  data_ = std::make_shared<const Dict>(std::move(fields));
}

void Value::Include(const Value& part, size_t key_bytes) {
  if (part.If<Namespace>() != nullptr)
    throw InputError("a namespace inside a list or a mapping is not supported");
  weight_ += part.weight_ + key_bytes;
  depth_ = std::max(depth_, part.depth_ + 1);
  RequireBearable(weight_, depth_);
}

Value Value::FromJson(const OrderedJson& json) {
  if (json.is_object()) {
    Dict fields;
    for (const auto& item : json.items()) fields.emplace_back(item.key(), FromJson(item.value()));
    return fields;
  }
  if (json.is_array()) {
    List items(json.size());
    std::ranges::transform(json, items.begin(), FromJson);
    return items;
  }
  if (json.is_string()) return json.get<std::string>();
  if (json.is_binary()) {
    const std::string literal = DumpRecordJson(json);
    Value number = std::strtod(literal.c_str(), nullptr);
    number.literal_ = std::make_shared<const std::string>(literal);
    number.weight_ += literal.size();
    return number;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_null()) return None();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
    throw InputError("the number {} is too large", json.dump());
  return json.get<int64_t>();
}

const char* Value::Kind() const {
  constexpr std::array kKinds = {"an undefined value", "none",       "a namespace",
                                 "a boolean",          "an integer", "a float",
                                 "a string",           "a list",     "a mapping"};
  return kKinds[data_.index()];
}

bool Value::IsTrue() const {
  if (const auto* flag = If<bool>()) return *flag;
  if (const auto* number = If<int64_t>()) return *number != 0;
  if (const auto* number = If<double>()) return *number != 0;
  if (const auto* text = If<std::string>()) return !text->empty();
  if (const auto* items = If<List>()) return !items->empty();
  if (const auto* fields = If<Dict>()) return !fields->empty();
  return If<Namespace>() != nullptr;
}

std::optional<long double> Value::ToNumber() const {
  if (const auto* flag = If<bool>()) return *flag ? 1 : 0;
  if (const auto* integer = If<int64_t>()) return *integer;
  if (const auto* real = If<double>()) return *real;
  return std::nullopt;
}

bool Value::operator==(const Value& other) const {
  if (ToNumber()) return ToNumber() == other.ToNumber();
  if (data_.index() != other.data_.index()) return false;
  if (const auto* text = If<std::string>()) return *text == other.As<std::string>();
  if (const auto* items = If<List>()) return *items == other.As<List>();
  if (const auto* space = If<Namespace>()) return space->fields == other.As<Namespace>().fields;
  const auto* fields = If<Dict>();
  return fields == nullptr ||
         (fields->size() == other.As<Dict>().size() && std::ranges::all_of(*fields, [&](const auto& field) {
            const Value* theirs = Find(other.As<Dict>(), field.first);
            return theirs != nullptr && *theirs == field.second;
          }));
}

std::string Value::Text() const {
  if (const auto* text = If<std::string>()) return *text;
  if (If<Undefined>() != nullptr) return "";
  if (If<None>() != nullptr) return "None";
  if (const auto* flag = If<bool>()) return *flag ? "True" : "False";
  if (const auto* number = If<int64_t>()) return std::to_string(*number);
  if (If<List>() != nullptr || If<Dict>() != nullptr) return ToRepr();
  if (literal_) return *literal_;
  const std::string digits = fmt::format("{}", As<double>());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string Value::ToRepr() const {
  if (const auto* text = If<std::string>()) return QuoteAsPython(*text);
  std::vector<std::string> parts;
  if (const auto* fields = If<Dict>()) {
    for (const auto& [key, field] : *fields) parts.push_back(QuoteAsPython(key) + ": " + field.ToRepr());
    return "{" + Join(parts) + "}";
  }
  if (If<List>() == nullptr) return Text();
  for (const Value& item : As<List>()) parts.push_back(item.ToRepr());
  return "[" + Join(parts) + "]";
}

std::string Value::ToJson(const JsonStyle& style, int depth) const {
  const auto quote = [&](const std::string& text) {
    return Json(text).dump(-1, ' ', style.ensure_ascii, Json::error_handler_t::replace);
  };
  if (const auto* text = If<std::string>()) return quote(*text);
  if (If<None>() != nullptr) return "null";
  if (const auto* flag = If<bool>()) return *flag ? "true" : "false";
  if (ToNumber()) return Text();

  const auto line = [&](int level) {
    return style.indent < 0 ? "" : "\n" + std::string(static_cast<size_t>(style.indent) * level, ' ');
  };
  std::string inside;
  const auto add = [&](const std::string& key, const Value& item) {
    if (!inside.empty()) inside += style.item_separator;
    inside += line(depth + 1) + key + item.ToJson(style, depth + 1);
    RequireBearable(inside.size());
  };
  const bool is_mapping = If<Dict>() != nullptr;
  if (is_mapping) {
    Dict fields = As<Dict>();
    if (style.sort_keys) std::ranges::sort(fields, {}, &Dict::value_type::first);
    for (const auto& [key, field] : fields) add(quote(key) + style.key_separator, field);
  } else {
    for (const Value& item : As<List>()) add("", item);
  }
  if (!inside.empty()) inside += line(depth);
  return is_mapping ? "{" + inside + "}" : "[" + inside + "]";
}

List Value::Items() const {
  List items;
  if (const auto* fields = If<Dict>()) {
    for (const auto& [key, field] : *fields) items.emplace_back(key);
  } else if (const auto* text = If<std::string>()) {
    RequireBearable(text->size() * sizeof(Value));
    for (size_t at = 0, end = 0; at < text->size(); at = end) {
      for (++end; end < text->size() && ((*text)[end] & 0xc0) == 0x80;) ++end;
      items.emplace_back(text->substr(at, end - at));
    }
  } else if (If<Undefined>() == nullptr) {
    return As<List>();
  }
  return items;
}

Value Value::At(const Value& key) const {
  if (If<Undefined>() != nullptr) throw InputError("it looks inside an undefined value");
  if (const auto* name = key.If<std::string>()) {
    const Dict* fields = If<Namespace>() != nullptr ? As<Namespace>().fields : If<Dict>();
    const Value* found = fields == nullptr ? nullptr : Find(*fields, *name);
    return found == nullptr ? Value() : *found;
  }
  if (If<std::string>() != nullptr) return Value(Items()).At(key);
  const auto* items = If<List>();
  if (items == nullptr || key.If<int64_t>() == nullptr) return {};
  const int64_t index = key.As<int64_t>() < 0 ? key.As<int64_t>() + std::ssize(*items) : key.As<int64_t>();
  return index >= 0 && index < std::ssize(*items) ? (*items)[index] : Value();
}

}  // namespace graft::jinja
