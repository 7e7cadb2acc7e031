#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datasets/chat/chat_template.h"
#include "datasets/record_layouts.h"
#include "datasets/retriever.h"

namespace graft {

// How the inputs of `graft generate` become prompts. It uses the layouts and the chat template that
// RecordFormat uses for training. Everything throws InputError.
class PromptFormat {
 public:
  struct Prompt {
    std::string text;
    std::vector<int32_t> ids;
  };

  // `retriever` is null unless the spec has `retrieve`.
  PromptFormat(const v1::DataSpec& spec, Tokenizer& tokenizer, const Retriever* retriever);

  // What to read a file with.
  RecordQuery BuildQuery() const;

  // A conversation loses the answer that it ends with.
  Prompt Format(const Record& record);
  // `input` fills the prompt's one field. In a chat whose prompt has several, it is the user's message.
  Prompt Format(const std::string& input);

 private:
  OrderedJson ReadPrompt(const RecordLayout& layout, const Record& record) const;
  Prompt FormatChat(const Conversation& conversation);

  v1::DataSpec spec_;
  Tokenizer& tokenizer_;
  const Retriever* retriever_;
  std::vector<RecordLayout> layouts_;
  std::optional<ChatTemplate> chat_;  // Made on first use.
};

}  // namespace graft
