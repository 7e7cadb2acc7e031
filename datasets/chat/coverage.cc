#include "datasets/chat/coverage.h"

#include <algorithm>
#include <cstring>

#include "datasets/jinja/builtins.h"
#include "datasets/record_json.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// Removes from `output` everything up to the end of the first `text`. It takes linear time.
bool SkipPast(std::string_view& output, std::string_view text) {
  if (text.empty()) return true;
  const void* found = memmem(output.data(), output.size(), text.data(), text.size());
  if (found == nullptr) return false;
  output.remove_prefix(static_cast<const char*>(found) - output.data() + text.size());
  return true;
}

// Templates may replace the reasoning tags, and strip the white space around each part.
bool SkipPastParts(std::string_view& output, const std::string& text) {
  const jinja::Value parts = jinja::CallMethod("split", Replaced(text, kReasoningStart, kReasoningEnd),
                                               {{std::string(kReasoningEnd)}});
  return std::ranges::all_of(parts.As<jinja::List>(), [&](const jinja::Value& part) {
    return SkipPast(output, jinja::CallMethod("strip", part, {}).Text());
  });
}

// In a text with no ASCII word, the first other character stands in for it.
std::string_view FindLongestWord(std::string_view text) {
  const auto is_alphanumeric = [](unsigned char byte) { return std::isalnum(byte) != 0; };
  std::string_view longest;
  for (const auto* begin = text.begin(); begin != text.end();) {
    begin = std::find_if(begin, text.end(), is_alphanumeric);
    const auto* end = std::find_if_not(begin, text.end(), is_alphanumeric);
    if (end - begin > std::ssize(longest)) longest = {begin, end};
    begin = end;
  }
  while (longest.empty() && !text.empty()) {
    const std::string_view character = TakeCharacter(text);
    if (!IsAscii(character) && !IsWhiteSpace(CodePointOf(character))) longest = character;
  }
  return longest;
}

// Each template has its own syntax for arguments, its own order, and its own spelling of booleans and null.
// The search starts at `rest`, after the last match, so that arguments in their own order take linear time.
bool HasArguments(std::string_view answer, std::string_view& rest, const OrderedJson& value) {
  const auto has_text = [&](const std::string& text) {
    if (SkipPast(rest, FindLongestWord(text))) return true;
    rest = answer;
    return SkipPast(rest, FindLongestWord(text));
  };
  if (value.is_null() || value.is_boolean()) return true;
  if (!value.is_structured()) return has_text(*ToFieldText(value));
  for (const auto& item : value.items()) {
    if ((value.is_object() && !has_text(item.key())) || !HasArguments(answer, rest, item.value()))
      return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> FindLostAnswerPart(const Turn& turn, std::string_view answer) {
  const auto [inline_reasoning, text] = SplitInlineReasoning(turn.content());
  std::string_view rest = answer;
  if (!SkipPastParts(rest, turn.message.value("reasoning_content", "")) ||
      !SkipPastParts(rest, inline_reasoning))
    return "reasoning";
  if (!SkipPastParts(rest, text)) return "text";
  rest = answer;
  for (const OrderedJson& call : turn.message.value("tool_calls", OrderedJson())) {
    const auto& name = call["function"]["name"].get_ref<const std::string&>();
    std::string_view arguments_text = rest;
    if (!SkipPast(rest, name) || !HasArguments(answer, arguments_text, call["function"]["arguments"]))
      return fmt::format("call of {:.80}", name);
  }
  return std::nullopt;
}

bool HasLongestWord(std::string_view output, std::string_view text) {
  return SkipPast(output, FindLongestWord(text));
}

}  // namespace graft
