#include "datasets/chat/chat_record.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/chat/messages.h"
#include "datasets/record_json.h"

namespace graft {
namespace {

// In the order of GetOptionalChatFields().
enum ChatField : size_t {
  kSystem,
  kSystemPrompt,
  kTools,
  kFunctions,
  kHistory,
  kTemplateVariables,
  kInput,
  kLabel,
  kKtoTag,
  kImages,
  kVideos,
  kAudios
};

// Empty if the field is missing or blank.
std::string GetChatField(const Record& record, size_t field) {
  return field < record.optional_values.size() ? record.optional_values[field].value_or("") : "";
}

bool IsEmptyContainer(std::string_view text) { return Trim(text) == "[]" || Trim(text) == "{}"; }

// A list of [question, answer] pairs, or of messages.
std::vector<Turn> ReadHistory(const OrderedJson& history) {
  OrderedJson messages = OrderedJson::array();
  for (const OrderedJson& entry : history) {
    if (entry.is_object()) {
      messages.push_back(entry);
      continue;
    }
    if (!entry.is_array() || entry.size() != 2)
      throw InputError("each entry must be a [question, answer] pair");
    messages.push_back({{"role", "user"}, {"content", entry[0]}});
    messages.push_back({{"role", "assistant"}, {"content", entry[1]}});
  }
  return ReadMessages(messages).turns;
}

Conversation ReadTurns(const OrderedJson& value, const std::string& role_of_text) {
  if (!value.is_string()) return ReadMessages(value);
  Conversation conversation;
  conversation.Add(role_of_text, value);
  return conversation;
}

bool IsSameTurn(const Turn& first, const Turn& second) {
  const auto get = [](const Turn& turn, const char* key) { return turn.message.value(key, OrderedJson()); };
  return std::ranges::all_of(std::array{"role", "content", "reasoning_content", "tool_calls"},
                             [&](const char* key) { return get(first, key) == get(second, key); });
}

size_t CountSharedTurns(const Conversation& first, const Conversation& second) {
  return std::ranges::mismatch(first.turns, second.turns, IsSameTurn).in1 - first.turns.begin();
}

bool StartsWithAssistant(const Conversation& conversation) {
  return conversation.turns.empty() || conversation.turns[0].role() == "assistant";
}

void RemoveLastAnswer(Conversation& conversation) {
  if (!conversation.turns.empty() && conversation.turns.back().role() == "assistant")
    conversation.turns.pop_back();
}

void MarkAsContext(std::span<Turn> turns) {
  for (Turn& turn : turns) turn.supervised = false;
}

// Data sets often have the question twice: as the prompt, and in a whole conversation as the answer.
bool RepeatsPrompt(const Conversation& answer, const Conversation& prompt) {
  const std::string_view question = Trim(prompt.turns.back().content());
  return prompt.turns.size() == 1 && std::ranges::any_of(answer.turns, [&](const Turn& turn) {
           return turn.role() == "user" &&
                  (turn.content().contains(question) || question.contains(Trim(turn.content())));
         });
}

Conversation AppendAnswer(Conversation prompt, Conversation answer) {
  prompt.unused_fields.append_range(answer.unused_fields);
  if (prompt.tools.is_null()) prompt.tools = answer.tools;
  const size_t prompt_size = prompt.turns.size();
  MarkAsContext(prompt.turns);
  if (prompt_size > 0 && !StartsWithAssistant(answer)) {
    if (CountSharedTurns(prompt, answer) == prompt_size) {
      answer.turns.erase(answer.turns.begin(), answer.turns.begin() + static_cast<int64_t>(prompt_size));
    } else if (prompt.turns.back().role() == "user") {
      if (!RepeatsPrompt(answer, prompt))
        throw InputError(
            "the answer is a whole conversation, and the prompt is not part of it. Remove one of the two.");
      prompt.turns.clear();
    }
  }
  prompt.turns.append_range(answer.turns);
  return prompt;
}

}  // namespace

const std::vector<std::string>& GetOptionalChatFields() {
  static const std::vector<std::string> kFields = {
      "system", "system_prompt", "tools",   "functions", "history", "chat_template_kwargs",
      "input",  "label",         "kto_tag", "images",    "videos",  "audios"};
  return kFields;
}

std::optional<std::string> FindChatOnlyField(const Record& record) {
  for (size_t field = kSystem; field <= kTemplateVariables; ++field) {
    const std::string text = GetChatField(record, field);
    if (field <= kSystemPrompt ? !text.empty() : TryParseContainer(text) && !IsEmptyContainer(text))
      return GetOptionalChatFields()[field];
  }
  return std::nullopt;
}

void RequireSupportedFields(const Record& record) {
  for (const ChatField field : {kImages, kVideos, kAudios}) {
    if (const std::string text = GetChatField(record, field); !text.empty() && !IsEmptyContainer(text))
      throw InputError("this record has \"{}\", and only text can be trained on",
                       GetOptionalChatFields()[field]);
  }
  const bool has_false_label = Lower(Trim(GetChatField(record, kLabel))) == "false";
  if (has_false_label || ParseFlag(GetChatField(record, kKtoTag)) == false) {
    throw InputError(
        "\"{}\" is false, which marks an undesirable answer in KTO data, and training would teach that "
        "answer. "
        "Remove such records, or rename the field.",
        has_false_label ? "label" : "kto_tag");
  }
}

OrderedJson RequireMessages(OrderedJson value, const std::string& field) {
  if (!value.is_string()) return value;
  if (std::optional<OrderedJson> container = TryParseContainer(value.get_ref<const std::string&>()))
    return std::move(*container);
  throw InputError("\"{}\" must be a list of messages, and is {:.80}", field, value.dump());
}

ChatRecord::ChatRecord(const Record& record, RecordLayout::Kind kind) : unused_fields_(record.unused_fields) {
  const bool has_standard_layout =
      kind == RecordLayout::Kind::kChat || kind == RecordLayout::Kind::kConversation;
  const auto read = [&](ChatField field, const auto& action) {
    const std::string text = GetChatField(record, field);
    const bool must_be_list =
        field == kHistory || ((field == kTools || field == kFunctions) && !has_standard_layout);
    if (text.empty() || (must_be_list && !Trim(text).starts_with('['))) return;
    At(GetOptionalChatFields()[field], [&] { action(text); });
    MarkUsed(field);
  };
  const auto parse_container = [](const std::string& text) {
    std::optional<OrderedJson> json = TryParseContainer(text);
    return json ? std::move(*json) : ParseRecordJson(text, "its text");
  };
  for (const ChatField field : {kSystem, kSystemPrompt}) {
    if (!context_.turns.empty()) break;
    read(field, [&](const std::string& text) { context_ = ReadTurns(ReadMessagesOrText(text), "system"); });
  }
  read(kTools, [&](const std::string& text) { context_.tools = ReadTools(text); });
  read(kFunctions, [&](const std::string& text) {
    for (const OrderedJson& function : ReadTools(text))
      context_.tools.push_back({{"type", "function"}, {"function", function}});
  });
  read(kHistory,
       [&](const std::string& text) { context_.turns.append_range(ReadHistory(parse_container(text))); });
  read(kTemplateVariables, [&](const std::string& text) {
    context_.template_variables = parse_container(text);
    if (!context_.template_variables.is_object()) throw InputError("it must be an object");
  });
  if (kind == RecordLayout::Kind::kChat)
    read(kInput, [&](const std::string& text) {
      if (FindMessages(text)) throw InputError("it holds chat messages. Put earlier turns in \"history\".");
      input_ = text;
    });
}

void ChatRecord::MarkUsed(size_t field_index) {
  if (const std::optional<size_t> index = FindField(GetOptionalChatFields()[field_index], unused_fields_))
    unused_fields_.erase(unused_fields_.begin() + static_cast<int64_t>(*index));
}

Conversation ChatRecord::ReadPrompt(const OrderedJson& prompt) const {
  if (prompt.is_null()) return {};
  Conversation conversation = ReadTurns(prompt, "user");
  if (prompt.is_string()) AppendParagraph(conversation.turns[0].content(), input_);
  return conversation;
}

// The history goes after the conversation's own system turns.
Conversation ChatRecord::PrependContext(Conversation conversation) const {
  const auto is_system = [](const Turn& turn) { return turn.role() == "system"; };
  std::vector<Turn>& turns = conversation.turns;
  const auto history = std::ranges::find_if_not(context_.turns, is_system);
  turns.insert(std::ranges::find_if_not(turns, is_system), history, context_.turns.end());
  const bool repeats_system =
      history != context_.turns.begin() && !turns.empty() && IsSameTurn(turns[0], context_.turns[0]);
  if (!repeats_system) turns.insert(turns.begin(), context_.turns.begin(), history);
  if (!context_.tools.is_null() && context_.tools != conversation.tools) {
    for (const OrderedJson& tool : context_.tools) conversation.tools.push_back(tool);
  }
  conversation.template_variables = context_.template_variables;
  return conversation;
}

Conversation ChatRecord::BuildConversation(const OrderedJson& prompt, const OrderedJson& answer) const {
  return PrependContext(AppendAnswer(ReadPrompt(prompt), ReadTurns(answer, "assistant")));
}

std::pair<Conversation, Conversation> ChatRecord::BuildPair(const OrderedJson& prompt,
                                                            const OrderedJson& chosen,
                                                            const OrderedJson& rejected) const {
  Conversation start = ReadPrompt(prompt);
  const Conversation chosen_turns = At("the chosen answer", [&] { return ReadTurns(chosen, "assistant"); });
  const Conversation rejected_turns =
      At("the rejected answer", [&] { return ReadTurns(rejected, "assistant"); });
  // `messages` may end with the chosen answer, for supervised training on the same file.
  if (!start.turns.empty() && !chosen_turns.turns.empty() &&
      IsSameTurn(start.turns.back(), chosen_turns.turns.back()))
    RemoveLastAnswer(start);
  Conversation first = AppendAnswer(start, chosen_turns);
  if (StartsWithAssistant(rejected_turns) && !StartsWithAssistant(chosen_turns)) {
    start = first;  // The rejected answer replaces the last one of the chosen conversation.
    RemoveLastAnswer(start);
  }
  first = PrependContext(std::move(first));
  Conversation second = PrependContext(AppendAnswer(start, rejected_turns));

  const size_t shortest = std::min(first.turns.size(), second.turns.size());
  if (shortest == 0) throw InputError("an answer has no messages");
  const size_t shared_count = std::min(CountSharedTurns(first, second), shortest - 1);
  for (Conversation* conversation : {&first, &second}) {
    if (conversation->turns[shared_count].role() != "assistant") {
      throw InputError(
          "the chosen and the rejected conversation must have the same prompt and then an assistant message, "
          "but "
          "message {} is a {} message",
          shared_count + 1, conversation->turns[shared_count].role());
    }
    MarkAsContext(std::span(conversation->turns).first(shared_count));
  }
  const auto is_question = [](const Turn& turn) {
    return turn.role() != "system" && !Trim(turn.content()).empty();
  };
  if (std::ranges::none_of(std::span(first.turns).first(shared_count), is_question))
    throw InputError("the prompt is empty");
  return {std::move(first), std::move(second)};
}

Conversation ChatRecord::BuildPrompt(const OrderedJson& prompt) const {
  Conversation conversation = ReadPrompt(prompt);
  RemoveLastAnswer(conversation);
  return PrependContext(std::move(conversation));
}

}  // namespace graft
