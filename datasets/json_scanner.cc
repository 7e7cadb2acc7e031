#include "datasets/json_scanner.h"

#include "datasets/record_json.h"

namespace graft {
namespace {

// Finds where a value ends, one piece of text at a time. For a malformed value, it finds an offset by which
// the parser sees the error.
class ValueEndFinder {
 public:
  explicit ValueEndFinder(int depth = 0) : depth_(depth) {}

  size_t operator()(std::string_view text) {
    for (size_t offset = 0; offset < text.size(); ++offset) {
      const char character = text[offset];
      if (std::exchange(escaped_, false)) continue;
      escaped_ = character == '\\';
      if (character == '"') in_string_ = !in_string_;
      if (in_string_) {
        if (character == '\n') return offset;
        continue;
      }
      const bool closes = character == '}' || character == ']';
      if (depth_ == 0 && (closes || character == ',' || character == ':')) return offset;  // After a scalar.
      if (character == '{' || character == '[') ++depth_;
      if (closes && --depth_ == 0) return offset + 1;
    }
    return std::string_view::npos;
  }

 private:
  int64_t depth_;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace

bool JsonScanner::AtEnd() {
  reader_.SkipAll(" \t\n");
  return reader_.AtEnd();
}

std::optional<OrderedJson> JsonScanner::TryReadObject() {
  if (AtEnd()) throw InputError("{}:{}: the file ends in the middle of its array", name_, line());
  const size_t first_line = line();
  if (!Peek('{'))
    throw InputError("{}:{}: expected a record, a JSON object in {{braces}}", name_, first_line);
  std::string text;
  if (!reader_.TakeUntil(ValueEndFinder(), text)) return std::nullopt;
  return ParseRecordJson(text, name_, first_line);
}

OrderedJson JsonScanner::ReadObject() {
  AtEnd();
  const size_t first_line = line();
  if (std::optional<OrderedJson> object = TryReadObject()) return std::move(*object);
  throw InputError("{}:{}: this record lacks a closing brace, or is longer than {}", name_, first_line,
                   ByteSize(kRecordLimitBytes));
}

std::optional<std::string> JsonScanner::ReadKey() {
  Accept(',');
  std::string text;
  if (!Peek('"') || !reader_.TakeUntil(ValueEndFinder(), text) || !Accept(':')) return std::nullopt;
  return ParseJson(text, name_, line()).get<std::string>();
}

void JsonScanner::SkipValue(int depth) {
  ValueEndFinder find_end(depth);
  for (size_t end = std::string_view::npos; end == std::string_view::npos && !reader_.AtEnd();) {
    end = find_end(reader_.Ahead());
    reader_.Skip(std::min(end, reader_.Ahead().size()));
  }
}

}  // namespace graft
