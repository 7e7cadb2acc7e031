#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "datasets/chat/conversation.h"

// Chat messages in the formats of OpenAI, ShareGPT, TRL, LLaMA-Factory, Axolotl and ms-swift. docs/chat.md
// lists their keys. Everything throws InputError.
namespace graft {

// Whether `json` is an object with the keys of a chat message. It may still be invalid.
bool IsMessage(const OrderedJson& json);
// Whether `json` is a message, a list with one in it, or an object with such a list under "messages".
bool IsMessageValue(const OrderedJson& json);

// The value that a field's text spells, if it has a message at any depth. Throws if the text starts like a
// list of messages but cannot be parsed.
std::optional<OrderedJson> FindMessages(std::string_view text);

// FindMessages(), or else a JSON string: the text of a list of content parts, or `text` itself.
OrderedJson ReadMessagesOrText(const std::string& text);

// `json` is any value for which IsMessageValue holds.
Conversation ReadMessages(const OrderedJson& json);

// A list of tool definitions, or null if it is empty. The list and its elements may be strings of JSON.
OrderedJson ReadTools(const OrderedJson& json);

// The value of true, false, 1 or 0, however a file spells it.
std::optional<bool> ParseFlag(std::string_view text);

}  // namespace graft
