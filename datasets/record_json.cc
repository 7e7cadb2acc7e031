#include "datasets/record_json.h"

#include <charconv>
#include <map>

#include "common/text.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// A number literal passes through the JSON parser as a string with this prefix of Unicode noncharacters.
constexpr std::string_view kLiteralPrefix = "\uFDD1\uFDD2";

// Rewrites JSON, or a Python literal, as strict JSON. It leaves syntax errors for the parser to report.
class JsonNormalizer {
 public:
  JsonNormalizer(std::string_view text, bool is_python) : rest_(text), is_python_(is_python) {
    output_.reserve(text.size());
    while (!rest_.empty()) {
      if (rest_[0] == '"' || (is_python_ && rest_[0] == '\'')) {
        CopyString();
      } else if (IsWordCharacter(rest_[0])) {
        CopyWord();
      } else {
        CopyPunctuation();
      }
    }
  }

  const std::string& output() const { return output_; }
  size_t key_count() const { return key_count_; }

 private:
  static bool IsWordCharacter(char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("+-.").contains(character);
  }

  std::string_view Take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void CopyString() {
    const char quote = rest_[0];
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != quote) end += rest_[end] == '\\' ? 2 : 1;
    const bool is_closed = end < rest_.size();
    const std::string_view quoted = Take(end + 1);
    if (is_python_ && is_closed) {
      AppendPythonString(quoted.substr(1, quoted.size() - 2));
    } else {
      output_ += quoted;
    }
  }

  void AppendPythonString(std::string_view body) {
    output_ += '"';
    while (!body.empty()) {
      const std::string_view unit = body.substr(0, body[0] == '\\' ? 2 : 1);
      body.remove_prefix(unit.size());
      int32_t code_point = -1;
      if (unit == "\\U" && body.size() >= 8) std::from_chars(body.begin(), body.begin() + 8, code_point, 16);
      if (code_point >= 0 && code_point <= 0x10ffff) {
        AppendCodePoint(code_point, output_);
        body.remove_prefix(8);
        continue;
      }
      static const std::map<std::string_view, std::string_view> kReplacements = {
          {"\"", "\\\""}, {"\\'", "'"}, {"\\x", "\\u00"}};
      output_ += kReplacements.contains(unit) ? kReplacements.at(unit) : unit;
    }
    output_ += '"';
  }

  void CopyWord() {
    constexpr size_t kExactDigitCount = 18;
    static const std::map<std::string_view, std::string_view> kPythonWords = {
        {"None", "null"}, {"nan", "null"}, {"True", "true"}, {"False", "false"}};
    const std::string_view word = Take(std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin());
    const bool is_exact =
        word.size() <= kExactDigitCount && word != "-0" && word.find_first_of(".eE") == word.npos;
    const bool is_number = !is_exact && word != "true" && word != "false" && Json::accept(word);
    if (is_number || word == "Infinity" || word == "-Infinity") {
      output_ += fmt::format("\"{}{}\"", kLiteralPrefix, word);
    } else if (word == "NaN") {
      output_ += "null";
    } else {
      output_ += is_python_ && kPythonWords.contains(word) ? kPythonWords.at(word) : word;
    }
  }

  void CopyPunctuation() {
    char character = Take(1)[0];
    if (character == ':') ++key_count_;
    if (is_python_ && character == '(') character = '[';
    if (is_python_ && character == ')') character = ']';
    // NumPy prints no comma between the elements of an array.
    if (is_python_ && character == '{' && Trim(output_).ends_with('}')) output_ += ',';
    output_ += character;
  }

  std::string_view rest_;
  bool is_python_;
  std::string output_;
  size_t key_count_ = 0;
};

// Returns the number of keys in `json`, at any depth.
size_t RestoreNumberLiterals(OrderedJson& json) {
  if (json.is_string() && json.get_ref<const std::string&>().starts_with(kLiteralPrefix)) {
    const std::string literal = json.get<std::string>().substr(kLiteralPrefix.size());
    json = OrderedJson::binary({literal.begin(), literal.end()});
  }
  if (!json.is_structured()) return 0;
  size_t key_count = json.is_object() ? json.size() : 0;
  for (OrderedJson& member : json) key_count += RestoreNumberLiterals(member);
  return key_count;
}

OrderedJson ParseNormalized(const JsonNormalizer& normalizer, std::string_view name, size_t first_line) {
  OrderedJson json = ParseOrderedJson(normalizer.output(), name, first_line);
  if (RestoreNumberLiterals(json) < normalizer.key_count())
    throw InputError("{}:{}: an object has the same key twice, so one value would be lost", name, first_line);
  return json;
}

OrderedJson GetElement(const OrderedJson& json, std::string_view subscript) {
  int64_t index = 0;
  const std::string_view digits = subscript.substr(1, subscript.size() - 2);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  if (!subscript.ends_with(']') || error != std::errc() || end != digits.end())
    throw InputError("{:.40} is not an index such as [0]", subscript);
  if (!json.is_array()) throw InputError("the value before {} is not a list", subscript);
  const auto size = static_cast<int64_t>(json.size());
  if (index < -size || index >= size)
    throw InputError("{} is out of range for a list of length {}", subscript, size);
  return json[static_cast<size_t>(index < 0 ? index + size : index)];
}

OrderedJson GetMember(const OrderedJson& json, const std::string& key) {
  if (!json.is_object()) throw InputError("the value before .{:.40} is not an object", key);
  if (json.contains(key)) return json[key];
  std::vector<std::string> keys;
  for (const auto& item : json.items()) keys.push_back(item.key());
  throw InputError("there is no key \"{:.40}\" among {:.400}.{}", key, Join(keys), Suggestion(key, keys));
}

}  // namespace

OrderedJson ParseRecordJson(std::string_view text, std::string_view name, size_t first_line) {
  return ParseNormalized(JsonNormalizer(text, /*is_python=*/false), name, first_line);
}

std::optional<OrderedJson> TryParseContainer(std::string_view text) {
  text = Trim(text);
  if (!(text.starts_with('[') && text.ends_with(']')) && !(text.starts_with('{') && text.ends_with('}')))
    return std::nullopt;
  for (const bool is_python : {false, true}) {
    try {
      return ParseNormalized(JsonNormalizer(text, is_python), "", 1);
    } catch (const InputError&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string DumpRecordJson(const OrderedJson& json) {
  if (json.is_binary()) return {json.get_binary().begin(), json.get_binary().end()};
  if (!json.is_structured()) return json.dump();
  std::vector<std::string> members;
  for (const auto& item : json.items())
    members.push_back((json.is_object() ? Dump(item.key()) + ":" : "") + DumpRecordJson(item.value()));
  return json.is_object() ? "{" + Join(members, ",") + "}" : "[" + Join(members, ",") + "]";
}

std::optional<std::string> ToFieldText(const OrderedJson& json) {
  if (json.is_null()) return std::nullopt;
  return json.is_string() ? json.get<std::string>() : DumpRecordJson(json);
}

OrderedJson ResolveFieldPath(OrderedJson json, std::string_view path) {
  while (!path.empty() && !json.is_null()) {
    if (json.is_string()) json = TryParseContainer(json.get_ref<const std::string&>()).value_or(json);
    const std::string_view step = path.substr(0, path.find_first_of(".[", 1));
    path.remove_prefix(step.size());
    json = step[0] == '[' ? GetElement(json, step) : GetMember(json, std::string(step.substr(1)));
  }
  return json;
}

}  // namespace graft
