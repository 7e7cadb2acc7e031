#include "datasets/record_layouts.h"

namespace graft {
namespace {

using enum RecordLayout::Kind;

// The names of a standard layout's fields. Null where it has none.
struct StandardLayout {
  RecordLayout::Kind kind;
  const char* prompt;
  const char* answer;
  const char* rejected = nullptr;
};

constexpr std::array kConversationLayouts = {StandardLayout{kConversation, nullptr, "messages"},
                                             StandardLayout{kConversation, nullptr, "conversations"}};

constexpr std::array kSupervisedLayouts = {StandardLayout{kTemplates, "prompt", "completion"},
                                           StandardLayout{kTemplates, "prompt", "chosen"},
                                           kConversationLayouts[0],
                                           kConversationLayouts[1],
                                           StandardLayout{kChat, "instruction", "output"},
                                           StandardLayout{kText, nullptr, "text"},
                                           StandardLayout{kConversation, nullptr, "conversation"},
                                           StandardLayout{kChat, "query", "response"},
                                           StandardLayout{kConversation, nullptr, "chosen"}};

constexpr std::array kPreferenceLayouts = {
    StandardLayout{kTemplates, "prompt", "chosen", "rejected"},
    StandardLayout{kConversation, "messages", "chosen", "rejected"},
    StandardLayout{kConversation, "conversations", "chosen", "rejected"},
    StandardLayout{kConversation, nullptr, "messages", "rejected_response"},
    StandardLayout{kConversation, nullptr, "messages", "rejected_messages"},
    StandardLayout{kChat, "instruction", "chosen", "rejected"},
    StandardLayout{kChat, "instruction", "chosen_response", "rejected_response"},
    StandardLayout{kChat, "instruction", "output[0]", "output[1]"},
    StandardLayout{kChat, "question", "chosen", "rejected"},
    StandardLayout{kChat, "query", "response", "rejected_response"},
    StandardLayout{kChat, "input", "preferred_output", "non_preferred_output"},
    StandardLayout{kChat, "input", "chosen", "rejected"},
    StandardLayout{kImplicitPrompt, nullptr, "chosen", "rejected"}};

// `templates` has the keys prompt, completion, text, chosen and rejected.
RecordLayout CompileLayout(RecordLayout::Kind kind, const v1::DataSpec& spec, const v1::DataSpec& templates) {
  RecordLayout layout{kind, spec};
  const auto compile = [&](const char* key, const std::string& source) {
    return At(key, [&] { return Template(source, layout.fields); });
  };
  if (templates.has_prompt()) layout.prompt = compile("data.prompt", templates.prompt());
  layout.prompt_fields = layout.fields;
  if (templates.has_text()) layout.answer = compile("data.text", templates.text());
  if (templates.has_completion()) layout.answer = compile("data.completion", templates.completion());
  if (templates.has_chosen()) layout.answer = compile("data.chosen", templates.chosen());
  if (kind == kConversation && !layout.prompt) layout.prompt_fields = layout.fields;
  if (templates.has_rejected()) layout.rejected = compile("data.rejected", templates.rejected());
  if (kind == kImplicitPrompt) layout.prompt_fields = layout.fields;
  if (kind == kText) layout.prompt_fields = {"prompt"};
  if (layout.fields.empty())
    throw InputError("the templates name no field of the file. Put a column's name in braces: \"{{name}}\".");
  return layout;
}

RecordLayout CompileStandardLayout(const StandardLayout& standard, v1::DataSpec spec) {
  const auto enclose = [](const char* field) { return fmt::format("{{{}}}", field); };
  v1::DataSpec templates;
  if (standard.prompt != nullptr) templates.set_prompt(enclose(standard.prompt));
  if (standard.rejected != nullptr) {
    templates.set_chosen(enclose(standard.answer));
    templates.set_rejected(enclose(standard.rejected));
  } else if (standard.kind == kText) {
    templates.set_text(enclose(standard.answer));
  } else {
    templates.set_completion(enclose(standard.answer));
  }
  if (standard.kind == kTemplates || standard.kind == kText) spec.MergeFrom(templates);
  if (standard.kind == kChat || standard.kind == kConversation) spec.set_chat(true);
  return CompileLayout(standard.kind, spec, templates);
}

std::vector<RecordLayout> CompileStandardLayouts(std::span<const StandardLayout> standards,
                                                 const v1::DataSpec& spec) {
  std::vector<RecordLayout> layouts;
  for (const StandardLayout& standard : standards) {
    if (standard.kind != kText || !spec.chat()) layouts.push_back(CompileStandardLayout(standard, spec));
  }
  return layouts;
}

}  // namespace

bool HasTemplates(const v1::DataSpec& spec) {
  return spec.has_prompt() || spec.has_completion() || spec.has_text();
}

std::vector<RecordLayout> ListRecordLayouts(const v1::DataSpec& spec) {
  if (HasTemplates(spec)) return {CompileLayout(spec.has_text() ? kText : kTemplates, spec, spec)};
  if (spec.task() == "dpo") return CompileStandardLayouts(kPreferenceLayouts, spec);
  return CompileStandardLayouts(kSupervisedLayouts, spec);
}

std::vector<RecordLayout> ListConversationLayouts(const v1::DataSpec& spec) {
  return CompileStandardLayouts(kConversationLayouts, spec);
}

}  // namespace graft
