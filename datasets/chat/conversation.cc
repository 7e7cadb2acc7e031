#include "datasets/chat/conversation.h"

namespace graft {

void Conversation::Add(const std::string& role, const std::string& content) {
  turns.push_back({{{"role", role}, {"content", content}}, role == "assistant"});
}

void AppendParagraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

std::pair<std::string, std::string> SplitInlineReasoning(const std::string& content) {
  const size_t tag = content.rfind(kReasoningEnd);
  if (tag == std::string::npos) return {"", content};
  const size_t end =
      std::min(content.find_first_not_of(" \t\r\n", tag + kReasoningEnd.size()), content.size());
  return {content.substr(0, end), content.substr(end)};
}

}  // namespace graft
