#include "datasets/record_format.h"

#include "common/text.h"
#include "datasets/examples.h"
#include "datasets/implicit_prompt.h"

namespace graft {
namespace {

bool IsBlankText(const OrderedJson& part) {
  return part.is_string() && Trim(part.get_ref<const std::string&>()).empty();
}

// Some copies of HH-RLHF add a prompt, and keep the whole transcripts as the answers.
void RemoveRepeatedTranscript(const OrderedJson& prompt, OrderedJson& chosen, OrderedJson& rejected) {
  if (!prompt.is_string() || !chosen.is_string() || !rejected.is_string()) return;
  const auto& text = prompt.get_ref<const std::string&>();
  auto& first = chosen.get_ref<std::string&>();
  auto& second = rejected.get_ref<std::string&>();
  if (!IsTranscript(text) || !first.starts_with(text) || !second.starts_with(text)) return;
  first.erase(0, text.size());
  second.erase(0, text.size());
}

bool IsEmptyAnswer(const Turn& turn) {
  return turn.supervised && !turn.message.contains("tool_calls") &&
         Trim(SplitInlineReasoning(turn.content()).second).empty();
}

}  // namespace

RecordFormat::RecordFormat(const v1::DataSpec& spec, bool is_inferred, Tokenizer& tokenizer,
                           const Retriever* retriever)
    : spec_(spec), is_inferred_(is_inferred), tokenizer_(tokenizer), retriever_(retriever) {
  if (HasLabels(spec)) {
    labelled_.emplace(spec, tokenizer, retriever);
  } else {
    layouts_ = ListRecordLayouts(spec);
  }
}

RecordQuery RecordFormat::BuildQuery() const {
  RecordQuery query{.columns = {std::from_range, spec_.columns()}};
  if (labelled_) {
    query.layouts = {labelled_->fields()};
    return query;
  }
  for (const RecordLayout& layout : layouts_) query.layouts.push_back(layout.fields);
  query.optional_fields = GetOptionalChatFields();
  if (spec_.task() == "dpo") query.templates_key = "data.prompt, data.chosen and data.rejected";
  return query;
}

v1::DataSpec RecordFormat::InferSpec(const Record& first) const {
  if (labelled_) return spec_;
  const RecordLayout& layout = layouts_[first.layout];
  v1::DataSpec spec = layout.spec;
  if (spec.has_chat()) return spec;
  const auto has_messages = [&](const std::optional<Template>& part) {
    return part && part->RenderMessagesOrText(first).is_structured();
  };
  const bool has_chat_field =
      is_inferred_ && layout.kind == RecordLayout::Kind::kTemplates && FindChatOnlyField(first);
  if (has_chat_field || has_messages(layout.prompt) || has_messages(layout.answer) ||
      has_messages(layout.rejected))
    spec.set_chat(true);
  return spec;
}

FieldNames RecordFormat::Append(const Record& record, v1::Examples& examples) {
  if (labelled_) {
    labelled_->Append(record, examples);
    return record.unused_fields;
  }
  const RecordLayout& layout = layouts_[record.layout];
  const bool is_text = layout.kind == RecordLayout::Kind::kText;
  if (is_inferred_ && !is_text) RequireSupportedFields(record);
  Parts parts = ReadParts(layout, record);
  if (layout.kind == RecordLayout::Kind::kImplicitPrompt) SeparateImplicitPrompt(record, parts);
  if (layout.rejected) RemoveRepeatedTranscript(parts.prompt, parts.answer, parts.rejected);
  if (IsBlankText(parts.prompt) && parts.answer.is_array()) parts.prompt = nullptr;
  if (layout.rejected && IsBlankText(parts.prompt) && !layout.is_standard_chat())
    throw InputError("the prompt is empty");
  if (spec_.chat() || layout.is_standard_chat())
    return AppendChat(ChatRecord(record, layout.kind), parts, examples);

  const char* remedy = "Set data.chat to true, so that every record of the section is a conversation";
  if (parts.prompt.is_structured() || parts.answer.is_structured() || parts.rejected.is_structured())
    throw InputError("this record has chat messages, and the section is read as plain text. {}.", remedy);
  if (const auto field = FindChatOnlyField(record); field && is_inferred_ && !is_text && !spec_.has_chat())
    throw InputError(
        "this record has \"{}\", which plain text would leave out. {}, or to false to ignore it.", *field,
        remedy);
  AppendTexts(parts, examples);
  return record.unused_fields;
}

RecordFormat::Parts RecordFormat::ReadParts(const RecordLayout& layout, const Record& record) const {
  const auto read = [&](const std::optional<Template>& part) -> OrderedJson {
    if (!part) return nullptr;
    OrderedJson value = part->RenderMessagesOrText(record);
    if (value.is_string()) part->RequireNoMessages(record);
    return value;
  };
  for (const std::optional<Template>* answer : {&layout.answer, &layout.rejected}) {
    if (*answer && (*answer)->HasNullIn(record)) throw DegenerateRecordError("the text to train on is null");
    if (*answer && (*answer)->HasOnlyBlankFields(record)) ReportDegenerate("the text to train on is empty");
  }
  if (layout.is_standard_chat() && layout.prompt && layout.prompt->HasNullIn(record))
    throw InputError("the field \"{}\" is null", layout.fields[0]);
  Parts parts{read(layout.prompt), read(layout.answer), read(layout.rejected)};
  if (layout.kind == RecordLayout::Kind::kConversation) {
    OrderedJson& messages = layout.prompt ? parts.prompt : parts.answer;
    messages = RequireMessages(std::move(messages), layout.fields[0]);
  }
  if (retriever_ != nullptr) {
    if (!parts.prompt.is_string())
      throw InputError("data.retrieve needs a prompt that is text, not messages");
    parts.prompt = retriever_->PassagesFor(record) + parts.prompt.get<std::string>();
  }
  return parts;
}

void RecordFormat::SeparateImplicitPrompt(const Record& record, Parts& parts) const {
  if (!parts.answer.is_string() || !parts.rejected.is_string()) return;
  const std::string chosen = parts.answer;
  const std::string rejected = parts.rejected;
  const bool are_transcripts = IsTranscript(chosen) && IsTranscript(rejected);
  if (are_transcripts && spec_.chat()) {
    parts = {nullptr, ParseTranscript(chosen), ParseTranscript(rejected)};
    return;
  }
  // Two answers may start with the same words by chance, while the prompt is in a field with an unknown name.
  if (!are_transcripts && !record.unused_fields.empty()) {
    throw InputError(
        "this record has no \"prompt\". If one of its other fields ({:.400}) is the prompt, set data.prompt. "
        "If both "
        "answers start with the prompt, remove those fields.",
        Join(record.unused_fields));
  }
  const size_t length = MeasureImplicitPrompt(chosen, rejected);
  if (Trim(chosen.substr(0, length)).empty())
    throw InputError("this record has no \"prompt\", and its two answers do not start with the same text");
  parts = {chosen.substr(0, length), chosen.substr(length), rejected.substr(length)};
}

void RecordFormat::ReportDegenerate(std::string_view cause) const {
  if (spec_.degenerate() != "keep") throw DegenerateRecordError("{}", cause);
}

void RecordFormat::AppendTexts(const Parts& parts, v1::Examples& examples) {
  if (parts.rejected.is_null()) {
    AppendCompletion(parts.prompt, parts.answer, examples);
    return;
  }
  v1::Examples both;
  AppendCompletion(parts.prompt, parts.answer, both);
  AppendCompletion(parts.prompt, parts.rejected, both);
  AppendPair(both, examples);
}

// With no prompt, all of `answer` is supervised.
void RecordFormat::AppendCompletion(const OrderedJson& prompt, const std::string& answer,
                                    v1::Examples& examples) {
  // A text that spells an end token at its end must not get a second one.
  const std::optional<Tokenizer::TrailingToken> end = tokenizer_.FindTrailingEndToken(answer);
  const std::string_view text = std::string_view(answer).substr(0, end ? end->offset : answer.size());
  if (Trim(text).empty()) ReportDegenerate("the text to train on is empty");
  std::vector<int32_t> ids =
      tokenizer_.Encode(prompt.is_null() ? text : prompt.get_ref<const std::string&>());
  const size_t first_supervised = prompt.is_null() ? 0 : ids.size();
  if (!prompt.is_null()) tokenizer_.Continue(text, ids);
  ids.push_back(end ? end->id : tokenizer_.end_token());
  if (ids.size() < 2) throw DegenerateRecordError("this record has no text to train on");
  graft::Append(ids, first_supervised, examples);
}

FieldNames RecordFormat::AppendChat(const ChatRecord& record, const Parts& parts, v1::Examples& examples) {
  FieldNames unused_fields = record.unused_fields();
  if (parts.rejected.is_null()) {
    AppendConversation(record.BuildConversation(parts.prompt, parts.answer), examples, unused_fields);
    return unused_fields;
  }
  const auto [chosen, rejected] = record.BuildPair(parts.prompt, parts.answer, parts.rejected);
  v1::Examples both;
  AppendConversation(chosen, both, unused_fields);
  AppendConversation(rejected, both, unused_fields);
  if (CountOf(both) > 2) {
    throw InputError(
        "an answer has several assistant messages, and the chat template rewrites earlier ones, so the "
        "answer is not "
        "one sequence. Keep one assistant message in each answer, or set data.chat_template.");
  }
  AppendPair(both, examples);
  return unused_fields;
}

void RecordFormat::AppendConversation(const Conversation& conversation, v1::Examples& examples,
                                      FieldNames& unused_fields) {
  if (std::ranges::none_of(conversation.turns, &Turn::supervised))
    throw DegenerateRecordError("the conversation has no assistant's turn to train on");
  if (std::ranges::any_of(conversation.turns, IsEmptyAnswer))
    ReportDegenerate("an assistant's answer is empty or null");
  if (!chat_) chat_.emplace(spec_, tokenizer_);
  chat_->Append(conversation, examples);
  unused_fields.append_range(conversation.unused_fields);
  unused_fields.append_range(chat_->ListUnusedKeys(conversation));
}

// The prompt is the stem, and the chosen answer is the first branch.
void RecordFormat::AppendPair(const v1::Examples& both, v1::Examples& examples) const {
  const Example chosen = ExampleAt(both, 0);
  const Example rejected = ExampleAt(both, 1);
  // By default, PrepareData only warns of such a pair.
  if (spec_.has_degenerate() && std::ranges::equal(chosen.ids, rejected.ids))
    ReportDegenerate("the chosen and the rejected answer are the same");
  const int stem_length = std::min(chosen.prompt_length(), rejected.prompt_length());
  if (!std::ranges::equal(chosen.ids.first(stem_length), rejected.ids.first(stem_length)))
    throw InputError("the chat template writes different prompts for the chosen and the rejected answer");
  graft::Append(chosen.Part(0, stem_length), examples);
  for (const Example& whole : {chosen, rejected})
    AddBranch(whole.Part(stem_length, whole.length()), examples);
}

}  // namespace graft
