#include "datasets/prompt_format.h"

#include "datasets/chat/chat_record.h"
#include "datasets/implicit_prompt.h"
#include "datasets/prompts.h"

namespace graft {

PromptFormat::PromptFormat(const v1::DataSpec& spec, Tokenizer& tokenizer, const Retriever* retriever)
    : spec_(spec), tokenizer_(tokenizer), retriever_(retriever), layouts_(ListRecordLayouts(spec)) {
  if (spec.chat() && retriever == nullptr) layouts_.append_range(ListConversationLayouts(spec));
}

RecordQuery PromptFormat::BuildQuery() const {
  RecordQuery query{.columns = {std::from_range, spec_.columns()},
                    .optional_fields = GetOptionalChatFields()};
  for (const RecordLayout& layout : layouts_) query.layouts.push_back(layout.prompt_fields);
  if (HasTemplates(spec_)) query.templates_key.clear();
  return query;
}

// A JSON string, or messages.
OrderedJson PromptFormat::ReadPrompt(const RecordLayout& layout, const Record& record) const {
  if (layout.kind == RecordLayout::Kind::kText) return record.values[0].value_or("");
  const Template& source = layout.prompt ? *layout.prompt : *layout.answer;
  if (retriever_ != nullptr) return retriever_->PassagesFor(record) + source.Render(record);
  if (HasTemplates(spec_) && !spec_.chat()) return source.Render(record);
  OrderedJson prompt = source.RenderMessagesOrText(record);
  if (layout.kind == RecordLayout::Kind::kConversation)
    return RequireMessages(std::move(prompt), layout.fields[0]);
  if (layout.kind != RecordLayout::Kind::kImplicitPrompt || !prompt.is_string()) return prompt;
  const std::string chosen = prompt;
  if (spec_.chat() && IsTranscript(chosen)) return ParseTranscript(chosen);
  return chosen.substr(0, MeasureImplicitPrompt(chosen, layout.rejected->Render(record)));
}

PromptFormat::Prompt PromptFormat::Format(const Record& record) {
  const RecordLayout& layout = layouts_[record.layout];
  const OrderedJson prompt = ReadPrompt(layout, record);
  if (spec_.chat() || layout.is_standard_chat() || prompt.is_structured())
    return FormatChat(ChatRecord(record, layout.kind).BuildPrompt(prompt));
  const auto& text = prompt.get_ref<const std::string&>();
  return {text, tokenizer_.Encode(text)};
}

PromptFormat::Prompt PromptFormat::Format(const std::string& input) {
  const FieldNames& fields = layouts_[0].prompt_fields;
  if (!spec_.chat() && !spec_.has_prompt()) return {input, tokenizer_.Encode(input)};
  if (!spec_.chat() || fields.size() == 1 || retriever_ != nullptr) return Format(RecordOfOne(input, fields));
  Conversation conversation;
  conversation.Add("user", input);
  return FormatChat(conversation);
}

PromptFormat::Prompt PromptFormat::FormatChat(const Conversation& conversation) {
  if (!chat_) chat_.emplace(spec_, tokenizer_);
  const std::string text = chat_->RenderPrompt(conversation);
  return {text, chat_->Encode(text)};
}

}  // namespace graft
