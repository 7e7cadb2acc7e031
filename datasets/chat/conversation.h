#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/json.h"

namespace graft {

inline constexpr std::string_view kReasoningStart = "<think>";
inline constexpr std::string_view kReasoningEnd = "</think>";

struct Turn {
  // As chat templates expect it: a role, text content, any reasoning under "reasoning_content", and tool
  // calls whose arguments are objects.
  OrderedJson message;
  bool supervised = false;  // An assistant's turn, unless it is context only.

  const std::string& role() const { return message.at("role").get_ref<const std::string&>(); }
  const std::string& content() const { return message.at("content").get_ref<const std::string&>(); }
  std::string& content() { return message.at("content").get_ref<std::string&>(); }
};

struct Conversation {
  std::vector<Turn> turns;
  OrderedJson tools;                       // Null if there are none.
  OrderedJson template_variables;          // Null, or an object such as {"enable_thinking": false}.
  std::vector<std::string> unused_fields;  // Keys beside the messages that have no meaning here.

  void Add(const std::string& role, const std::string& content);
};

// Appends `paragraph`, after a blank line unless either is empty.
void AppendParagraph(std::string& text, std::string_view paragraph);

// An assistant's content up to and with kReasoningEnd and the white space after it, and the rest. The first
// part is empty if there is no such tag.
std::pair<std::string, std::string> SplitInlineReasoning(const std::string& content);

}  // namespace graft
