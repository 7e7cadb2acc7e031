#include "datasets/chat/messages.h"

#include <algorithm>
#include <array>
#include <map>

#include "common/text.h"
#include "datasets/jinja/value.h"
#include "datasets/record_json.h"

namespace graft {
namespace {

constexpr std::array kContentKeys = {"content", "value", "text"};
constexpr std::array kReasoningKeys = {"reasoning_content", "thinking", "reasoning", "reasoning_text",
                                       "thought"};
// False means that the turn is context only.
constexpr std::array kLossFlagKeys = {"weight",    "loss",       "train",     "training",
                                      "trainable", "loss_scale", "loss_mask", "step_loss_mask"};
// Ignoring these would change what the turn says, or which part of it is trained on.
constexpr std::array kUnsupportedKeys = {"train_detail", "training_detail", "audio", "images"};

// "tool_call" is an assistant's turn whose content is a call in JSON.
std::optional<std::string> FindRole(const OrderedJson& name) {
  static const std::map<std::string, std::string> kRoles = {
      {"system", "system"},    {"developer", "system"},    {"user", "user"},
      {"human", "user"},       {"assistant", "assistant"}, {"gpt", "assistant"},
      {"model", "assistant"},  {"tool", "tool"},           {"function", "tool"},
      {"observation", "tool"}, {"tool_response", "tool"},  {"function_response", "tool"},
      {"ipython", "tool"},     {"tool_call", "tool_call"}, {"function_call", "tool_call"}};
  const auto found =
      name.is_string() ? kRoles.find(Lower(Trim(name.get_ref<const std::string&>()))) : kRoles.end();
  return found == kRoles.end() ? std::nullopt : std::optional(found->second);
}

// ms-swift's ShareGPT format has an object for each question and its answer.
bool IsMessagePair(const OrderedJson& json) { return json.contains("human") && json.contains("assistant"); }

bool ContainsMessage(const OrderedJson& json) {
  const auto is_sharegpt_turn = [](const OrderedJson& element) {
    return element.size() == 2 && element.contains("from") && element.contains("value") &&
           element["value"].is_string();
  };
  if (json.is_array() && std::ranges::any_of(json, is_sharegpt_turn)) return true;
  return json.is_structured() && (IsMessage(json) || std::ranges::any_of(json, ContainsMessage));
}

// Tables that are converted to JSON have such values for keys that only other messages use.
bool IsEmptyValue(const OrderedJson& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

// Removes `key` from `object`. Null if it is missing.
OrderedJson TakeMember(OrderedJson& object, const char* key) {
  if (!object.contains(key)) return nullptr;
  OrderedJson value = std::move(object[key]);
  object.erase(key);
  return value;
}

// The value of the first of `keys` that is not null.
OrderedJson TakeFirstMember(OrderedJson& object, std::span<const char* const> keys) {
  const auto found = std::ranges::find_if(
      keys, [&](const char* key) { return object.contains(key) && !object[key].is_null(); });
  return found == keys.end() ? OrderedJson() : TakeMember(object, *found);
}

OrderedJson ParseIfString(const OrderedJson& json, std::string_view name) {
  if (!json.is_string()) return json;
  const auto& text = json.get_ref<const std::string&>();
  if (std::optional<OrderedJson> container = TryParseContainer(text)) return std::move(*container);
  return ParseRecordJson(text, name);
}

OrderedJson WrapInList(const OrderedJson& json) {
  if (json.is_null()) return OrderedJson::array();
  return json.is_array() ? json : OrderedJson::array({json});
}

// Removes the loss flags from a message or a content part, and returns false if any of them is.
bool TakeLossFlags(OrderedJson& object) {
  const auto take_flag = [&](const char* key, bool fallback) {
    const std::optional<std::string> text = ToFieldText(TakeMember(object, key));
    const std::optional<bool> flag = text ? ParseFlag(*text) : fallback;
    if (!flag) throw InputError("\"{}\" is {:.40}, and must be 0, 1, true or false", key, *text);
    return *flag;
  };
  bool supervised = !take_flag("masked", false);
  for (const char* key : kLossFlagKeys) supervised &= take_flag(key, true);
  return supervised;
}

bool IsContentPart(const OrderedJson& json) {
  return json.contains("type") &&
         std::ranges::contains(std::array{"text", "input_text", "output_text"}, json["type"]);
}

// Reads one message. It removes each key that it understands from its copy, and passes the rest on to the
// chat template.
class MessageReader {
 public:
  explicit MessageReader(OrderedJson source) : source_(std::move(source)) {}

  Turn Read() {
    if (!source_.is_object()) throw InputError("it is not an object with a role and content");
    const std::string role = TakeRole();
    for (const char* key : kUnsupportedKeys) {
      if (!IsEmptyValue(TakeMember(source_, key))) throw InputError("\"{}\" is not supported", key);
    }
    const bool is_assistant = role == "assistant" || role == "tool_call";
    const auto is_set = [&](const char* key) { return source_.contains(key) && source_[key] == true; };
    if (!is_assistant && (is_set("train") || is_set("training")))
      throw InputError("a {} message is marked for training, but only assistant messages can be trained on",
                       role);
    supervised_ = TakeLossFlags(source_) && is_assistant;

    const bool has_content =
        std::ranges::any_of(kContentKeys, [&](const char* key) { return source_.contains(key); });
    const OrderedJson content = TakeFirstMember(source_, kContentKeys);
    if (role == "tool_call") {
      ReadCallsInContent(content);
    } else {
      ReadContent(content, /*allows_json_list=*/role == "tool");
    }
    ReadAssistantFields();
    if (!has_content && text_.empty() && reasoning_.empty() && calls_.empty())
      throw InputError("it has no content");
    if (!is_assistant && (!reasoning_.empty() || !calls_.empty()))
      throw InputError("only an assistant message can have reasoning or tool calls");

    OrderedJson message = {{"role", is_assistant ? "assistant" : role}, {"content", text_}};
    if (!reasoning_.empty()) message["reasoning_content"] = reasoning_;
    if (!calls_.empty()) message["tool_calls"] = calls_;
    for (const auto& item : source_.items()) {
      if (!IsEmptyValue(item.value()) && !message.contains(item.key())) message[item.key()] = item.value();
    }
    return {std::move(message), supervised_};
  }

 private:
  std::string TakeRole() {
    const OrderedJson name = TakeFirstMember(source_, std::array{"from", "role"});
    if (name.is_null()) throw InputError("it has no \"role\"");
    if (const std::optional<std::string> role = FindRole(name)) return *role;
    throw InputError("the role \"{:.40}\" is not system, user, assistant or tool", *ToFieldText(name));
  }

  void ReadContent(const OrderedJson& content, bool allows_json_list) {
    const auto is_part = [](const OrderedJson& part) {
      return part.is_string() || part.contains("text") || part.contains("type");
    };
    if (content.is_array() && (!allows_json_list || std::ranges::all_of(content, is_part))) {
      for (const OrderedJson& part : content) ReadContentPart(part);
    } else if (IsContentPart(content)) {
      ReadContentPart(content);
    } else if (content.is_string()) {
      text_ = content;
    } else if (IsMessageValue(content) && !allows_json_list) {
      throw InputError("its content is another message");
    } else if (!content.is_null()) {
      text_ = jinja::Value::FromJson(content).ToJson();
    }
  }

  void ReadContentPart(const OrderedJson& source) {
    if (source.is_string()) {
      text_ += source.get_ref<const std::string&>();
      return;
    }
    OrderedJson part = source;
    const OrderedJson type = TakeMember(part, "type");
    const bool is_reasoning = type == "thinking" || type == "reasoning";
    OrderedJson text = TakeFirstMember(part, std::array{"text", "thinking", "reasoning", "refusal"});
    if (text.is_null() && (is_reasoning || IsContentPart(source))) text = TakeFirstMember(part, kContentKeys);
    if (!text.is_string()) throw InputError("a content part is not text: {:.80}", DumpRecordJson(source));
    if (!TakeLossFlags(part) && supervised_)
      throw InputError("a content part is masked, but only a whole message can be. Split the message.");
    (is_reasoning ? reasoning_ : text_) += text.get_ref<const std::string&>();
  }

  // LLaMA-Factory allows reasoning in front of the calls.
  void ReadCallsInContent(OrderedJson content) {
    if (content.is_string() && Trim(content.get_ref<const std::string&>()).starts_with(kReasoningStart)) {
      const auto [reasoning, rest] = SplitInlineReasoning(content.get<std::string>());
      text_ = reasoning;
      content = rest;
    }
    for (const OrderedJson& call : WrapInList(ParseIfString(content, "the tool call"))) AddCall(call);
  }

  void ReadAssistantFields() {
    for (const char* key : kReasoningKeys) {
      const OrderedJson value = TakeMember(source_, key);
      if (IsEmptyValue(value) || value == reasoning_) continue;
      if (!value.is_string()) throw InputError("\"{}\" must be text", key);
      if (!reasoning_.empty())
        throw InputError("\"{}\" differs from the other reasoning of the message", key);
      reasoning_ = value;
    }
    for (const char* key : {"reasoning_details", "thinking_blocks"}) {
      if (!IsEmptyValue(TakeMember(source_, key)) && reasoning_.empty())
        throw InputError("\"{}\" is not supported. Put the text of the reasoning in \"reasoning_content\".",
                         key);
    }
    const std::string refusal = ToFieldText(TakeMember(source_, "refusal")).value_or("");
    if (refusal != text_) AppendParagraph(text_, refusal);
    for (const char* key : {"tool_calls", "function_call"}) {
      const OrderedJson calls = TakeMember(source_, key);
      if (IsEmptyValue(calls)) continue;
      for (const OrderedJson& call : WrapInList(ParseIfString(calls, key))) AddCall(call);
    }
  }

  // OpenAI gives arguments as a string of JSON, which a template would encode a second time.
  void AddCall(const OrderedJson& source) {
    const OrderedJson given = ParseIfString(source, "the tool call");
    OrderedJson call =
        given.contains("function") ? given : OrderedJson{{"type", "function"}, {"function", given}};
    if (!given.contains("function") && given.contains("id")) call["id"] = TakeMember(call["function"], "id");
    OrderedJson& function = call["function"];
    if (!function.contains("name") || !function["name"].is_string())
      throw InputError("a tool call has no name");
    OrderedJson arguments = TakeFirstMember(function, std::array{"arguments", "parameters", "args", "input"});
    if (arguments.is_null() ||
        (arguments.is_string() && Trim(arguments.get_ref<const std::string&>()).empty()))
      arguments = OrderedJson::object();
    function["arguments"] = ParseIfString(arguments, "the arguments of a tool call");
    calls_.push_back(std::move(call));
  }

  OrderedJson source_;
  std::string text_, reasoning_;
  OrderedJson calls_;
  bool supervised_ = false;
};

// ms-swift writes an assistant's text and each of its calls as separate messages.
bool ContinuesAssistantTurn(const OrderedJson& source, const Turn& turn, const Turn& previous) {
  const OrderedJson name = source.value("from", source.value("role", OrderedJson()));
  return FindRole(name) == "tool_call" && previous.role() == "assistant" &&
         previous.supervised == turn.supervised && turn.content().empty() &&
         !turn.message.contains("reasoning_content");
}

void AddMessage(const OrderedJson& source, Conversation& conversation) {
  if (IsMessagePair(source)) {
    for (const char* role : {"system", "human", "assistant"}) {
      if (source.contains(role)) AddMessage({{"role", role}, {"content", source[role]}}, conversation);
    }
    return;
  }
  Turn turn = MessageReader(source).Read();
  if (conversation.turns.empty() || !ContinuesAssistantTurn(source, turn, conversation.turns.back())) {
    conversation.turns.push_back(std::move(turn));
    return;
  }
  for (const OrderedJson& call : turn.message["tool_calls"])
    conversation.turns.back().message["tool_calls"].push_back(call);
}

}  // namespace

bool IsMessage(const OrderedJson& json) {
  const auto has_key = [&](const char* key) { return json.contains(key); };
  const auto has_role = [&](const char* key) { return has_key(key) && FindRole(json[key]); };
  const bool has_body =
      std::ranges::any_of(kContentKeys, has_key) ||
      std::ranges::any_of(std::array{"tool_calls", "function_call", "refusal", "parts"}, has_key);
  // A misspelled role or missing content must give an error, not text.
  return IsMessagePair(json) || (has_key("role") && has_key("content")) ||
         ((has_body || json.size() == 1) && (has_role("role") || has_role("from")));
}

bool IsMessageValue(const OrderedJson& json) {
  if (json.is_array()) return std::ranges::any_of(json, IsMessage);
  return IsMessage(json) || (json.contains("messages") && IsMessageValue(json["messages"]));
}

std::optional<OrderedJson> FindMessages(std::string_view text) {
  text = Trim(text);
  if (!text.starts_with('[') && !text.starts_with('{')) return std::nullopt;
  const auto has_quoted = [&](std::string_view word) {
    return text.contains(fmt::format("\"{}\"", word)) || text.contains(fmt::format("'{}'", word));
  };
  if (!has_quoted("role") && !has_quoted("from") && !has_quoted("human")) return std::nullopt;
  if (std::optional<OrderedJson> json = TryParseContainer(text))
    return ContainsMessage(*json) ? std::move(json) : std::nullopt;
  const bool starts_list = text.starts_with('[') && Trim(text.substr(1)).starts_with('{');
  if (starts_list && (has_quoted("content") || has_quoted("value")) &&
      std::ranges::any_of(std::array{"user", "assistant", "human", "gpt"}, has_quoted))
    throw InputError(
        "a field starts like a list of messages, but is neither valid JSON nor a Python list: {:.80}",
        Dump(text));
  return std::nullopt;
}

OrderedJson ReadMessagesOrText(const std::string& text) {
  if (std::optional<OrderedJson> messages = FindMessages(text)) return std::move(*messages);
  const std::optional<OrderedJson> parts =
      Trim(text).starts_with('[') ? TryParseContainer(text) : std::nullopt;
  if (!parts || std::ranges::none_of(*parts, IsContentPart)) return text;
  return MessageReader({{"role", "user"}, {"content", *parts}}).Read().content();
}

Conversation ReadMessages(const OrderedJson& json) {
  Conversation conversation;
  OrderedJson messages = ParseIfString(json, "the messages");
  if (messages.contains("messages")) {
    OrderedJson wrapper = std::move(messages);
    messages = TakeMember(wrapper, "messages");
    conversation.tools = ReadTools(TakeMember(wrapper, "tools"));
    for (const auto& item : wrapper.items()) conversation.unused_fields.push_back(item.key());
  }
  if (!messages.is_structured()) throw InputError("the messages must be a list");
  size_t number = 0;
  for (const OrderedJson& message : WrapInList(messages))
    ReadingJson(fmt::format("message {}", ++number), [&] { AddMessage(message, conversation); });
  return conversation;
}

OrderedJson ReadTools(const OrderedJson& json) {
  const OrderedJson list = ParseIfString(json, "tools");
  if (list.empty()) return nullptr;
  if (!list.is_array()) throw InputError("tools must be a list");
  OrderedJson tools;
  for (const OrderedJson& tool : list)
    tools.push_back(tool.is_string() ? TryParseContainer(tool.get_ref<const std::string&>()).value_or(tool)
                                     : tool);
  return tools;
}

std::optional<bool> ParseFlag(std::string_view text) {
  const std::string lower = Lower(Trim(text));
  if (lower == "true" || lower == "1" || lower == "1.0") return true;
  if (lower == "false" || lower == "0" || lower == "0.0") return false;
  return std::nullopt;
}

}  // namespace graft
