#pragma once

#include <optional>
#include <string>

#include "datasets/chat/exchanges.h"
#include "graft/v1/data.pb.h"

namespace graft {

// Turns conversations into token ids with a job's chat template: data.chat_template, or the base's, or else
// the plain one. Everything throws InputError.
class ChatTemplate {
 public:
  ChatTemplate(const v1::DataSpec& spec, Tokenizer& tokenizer);

  // Appends one example, or several if the template rewrites earlier turns.
  void Append(const Conversation& conversation, v1::Examples& examples);

  // The text that asks for the assistant's next turn, and the ids of such a text.
  std::string RenderPrompt(const Conversation& conversation);
  std::vector<int32_t> Encode(std::string_view text);

  // The keys of the conversation's messages that the template ignores, as "messages[].key".
  std::vector<std::string> ListUnusedKeys(const Conversation& conversation);

 private:
  // It is compiled on first use, so that a job is refused only for a template that it needs.
  struct NamedTemplate {
    std::string source;
    std::optional<ChatRenderer> renderer;
  };

  const ChatRenderer& SelectRenderer(const Conversation& conversation);
  bool TryAppendExchange(const Exchange& exchange, std::optional<size_t> joined_length,
                         int32_t previous_end_token, v1::Examples& examples);

  Tokenizer& tokenizer_;
  std::string name_ = "the base's chat template";
  std::map<std::string, NamedTemplate> templates_;
  bool is_plain_ = false;
};

// The plain template in a form that gives graft's ids under transformers, which adds no start token and may
// know no end token. Empty if the base has a template of its own.
std::string ExportPlainChatTemplate(Tokenizer& tokenizer);

}  // namespace graft
