#pragma once

#include <map>
#include <span>
#include <string>

#include "datasets/chat/conversation.h"
#include "datasets/jinja/jinja.h"
#include "datasets/tokenizer/tokenizer.h"

namespace graft {

// One Jinja chat template, with what test renderings show about it. Everything throws InputError.
class ChatRenderer {
 public:
  // `name` is for error messages.
  ChatRenderer(const std::string& source, std::string name, const Tokenizer& tokenizer);

  // A conversation in the form that the template takes, with the special tokens that it spells escaped.
  struct Input {
    std::vector<Turn> turns;
    jinja::List messages;  // One for each turn.
    jinja::Dict variables;
  };
  Input Prepare(Conversation conversation) const;
  jinja::Value ToMessageValue(const Turn& turn) const;

  // Renders the first `turn_count` turns.
  std::string Render(const Input& input, size_t turn_count, bool add_generation_prompt) const;
  // The same with `last` as one more turn, and no generation prompt.
  std::string RenderWithTurn(const Input& input, size_t turn_count, const Turn& last) const;

  // Removes from `answer` what the template writes after it, and returns the token that ends it.
  int32_t RemoveEndOfTurn(std::string& answer) const;

  // Whether the output depends on `key` in a message with that role.
  bool UsesMessageKey(const std::string& role, const std::string& key) const;

  const std::string& name() const { return name_; }

 private:
  std::string RenderMessages(const Input& input, jinja::List messages, bool add_generation_prompt) const;
  // Empty if the template refuses `probe`.
  std::string TryRender(const Conversation& probe, bool add_generation_prompt) const;
  void ProbeTools();
  void ProbeEndOfTurn();

  const Tokenizer& tokenizer_;
  std::string name_;
  jinja::Renderer render_;
  jinja::Dict constants_;
  bool needs_content_parts_ = false;
  bool takes_system_ = true;
  bool takes_tool_list_ = true;
  bool takes_tool_calls_ = true;
  bool needs_wrapped_tools_ = false;
  bool needs_numbered_calls_ = false;
  std::string written_end_;  // What the template puts after an answer, from the token that ends it on.
  int32_t end_of_turn_;
  mutable std::map<std::pair<std::string, std::string>, bool> used_message_keys_;
};

// A stand-in for an answer's text in a test rendering.
inline constexpr const char* kAnswerMark = "GraftAnswerMark";

}  // namespace graft
