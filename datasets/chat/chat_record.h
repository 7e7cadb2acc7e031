#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "datasets/chat/conversation.h"
#include "datasets/record_layouts.h"

// From the fields of a record to conversations. A prompt or an answer is a JSON string or messages.
// Everything throws InputError.
namespace graft {

// What to ask for as RecordQuery::optional_fields.
const std::vector<std::string>& GetOptionalChatFields();

// The name of a field of `record` that only a conversation can hold, such as "system".
std::optional<std::string> FindChatOnlyField(const Record& record);

// Refuses a record with media, or with the label of an undesirable answer.
void RequireSupportedFields(const Record& record);

// Parses the value of a `field` that must hold messages, if it is still a string.
OrderedJson RequireMessages(OrderedJson value, const std::string& field);

class ChatRecord {
 public:
  // Reads the record's system text, tools, history and template variables. In a standard layout, Alpaca's
  // `input` follows a text prompt, and `tools` must be a list.
  ChatRecord(const Record& record, RecordLayout::Kind kind);

  // `prompt` is null if `answer` is the whole conversation. Turns in `prompt` are context only.
  Conversation BuildConversation(const OrderedJson& prompt, const OrderedJson& answer) const;
  // The chosen and the rejected conversation. The turns that they share are context only.
  std::pair<Conversation, Conversation> BuildPair(const OrderedJson& prompt, const OrderedJson& chosen,
                                                  const OrderedJson& rejected) const;
  // Without the answer that `prompt` ends with, if any.
  Conversation BuildPrompt(const OrderedJson& prompt) const;

  // Record::unused_fields, less those that were read here.
  const std::vector<std::string>& unused_fields() const { return unused_fields_; }

 private:
  void MarkUsed(size_t field_index);
  Conversation ReadPrompt(const OrderedJson& prompt) const;
  Conversation PrependContext(Conversation conversation) const;

  Conversation context_;
  std::string input_;
  std::vector<std::string> unused_fields_;
};

}  // namespace graft
