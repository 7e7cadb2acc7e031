#pragma once

#include <optional>
#include <vector>

#include "datasets/template.h"
#include "graft/v1/data.pb.h"

namespace graft {

// One kind of record that a file for sft, mlm, distill or dpo may have.
struct RecordLayout {
  enum class Kind {
    kTemplates,       // A prompt and answers, as text unless the section is a chat.
    kText,            // All of it is supervised.
    kImplicitPrompt,  // Two answers that each start with the prompt.
    kChat,            // A standard layout with a prompt and answers, which is always a chat.
    kConversation,    // A standard layout whose first field is a list of messages.
  };

  Kind kind;
  v1::DataSpec spec;         // The section's spec, as such records complete it.
  FieldNames fields;         // Those that training needs.
  FieldNames prompt_fields;  // Those that generation needs: the start of `fields`, except under kText.
  std::optional<Template> prompt, answer, rejected;

  bool is_standard_chat() const { return kind == Kind::kChat || kind == Kind::kConversation; }
};

bool HasTemplates(const v1::DataSpec& spec);

// The layout of the spec's templates, or without any, the standard layouts of its task in order of priority.
// Throws InputError.
std::vector<RecordLayout> ListRecordLayouts(const v1::DataSpec& spec);

// The layouts that are just a list of messages.
std::vector<RecordLayout> ListConversationLayouts(const v1::DataSpec& spec);

}  // namespace graft
