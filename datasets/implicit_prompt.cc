#include "datasets/implicit_prompt.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr std::string_view kHumanHeader = "\n\nHuman:";
constexpr std::string_view kAssistantHeader = "\n\nAssistant:";

}  // namespace

bool IsTranscript(const std::string& text) {
  return Trim(text).starts_with(Trim(kHumanHeader)) && text.contains(kAssistantHeader);
}

OrderedJson ParseTranscript(const std::string& text) {
  const std::string padded = fmt::format("\n\n{}", Trim(text));
  const auto find_header = [&](size_t offset) {
    for (; offset < padded.size(); ++offset) {
      const std::string_view rest = std::string_view(padded).substr(offset);
      if (rest.starts_with(kHumanHeader) || rest.starts_with(kAssistantHeader)) break;
    }
    return offset;
  };
  OrderedJson messages;
  for (size_t begin = 0; begin < padded.size();) {
    const bool is_human = std::string_view(padded).substr(begin).starts_with(kHumanHeader);
    begin += (is_human ? kHumanHeader : kAssistantHeader).size();
    const size_t end = find_header(begin);
    messages.push_back({{"role", is_human ? "user" : "assistant"},
                        {"content", Trim(std::string_view(padded).substr(begin, end - begin))}});
    begin = end;
  }
  return messages;
}

size_t MeasureImplicitPrompt(const std::string& chosen, const std::string& rejected) {
  size_t length = std::ranges::mismatch(chosen, rejected).in1 - chosen.begin();
  const std::string_view shared = std::string_view(chosen).substr(0, length);
  if (IsTranscript(chosen)) {
    const size_t header = shared.rfind(kAssistantHeader);
    return header == std::string_view::npos ? 0 : header + kAssistantHeader.size();
  }
  // A line break ends the prompt, but a space starts the next word.
  if (const size_t space = shared.find_last_of(" \n"); space != std::string_view::npos)
    return shared[space] == '\n' ? space + 1 : space;
  if (IsAscii(shared)) return 0;
  while (length > 0 && !StartsCharacter(chosen[length])) --length;  // A script without spaces.
  return length;
}

}  // namespace graft
