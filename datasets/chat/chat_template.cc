#include "datasets/chat/chat_template.h"

#include <set>

#include "common/text.h"
#include "datasets/examples.h"

namespace graft {
namespace {

constexpr const char* kPlainTemplate =
    "{% for message in messages %}"
    "{{ {'system': 'System', 'user': 'User', 'assistant': 'Assistant'}[message.role] + ':\n' + "
    "message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\n\n' }}"
    "{% endfor %}{{ 'Assistant:\n' if add_generation_prompt }}";

}  // namespace

ChatTemplate::ChatTemplate(const v1::DataSpec& spec, Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  if (spec.has_chat_template_source()) {
    name_ = spec.chat_template();
    templates_["default"].source = spec.chat_template_source();
    return;
  }
  ReadingJson(name_, [&] {
    const Json sources = ValueOr(Json::parse(tokenizer.settings()), "chat_template", Json());
    is_plain_ = sources.is_null();
    if (!sources.is_structured()) {
      templates_["default"].source = is_plain_ ? kPlainTemplate : sources.get<std::string>();
      return;
    }
    for (const auto& item : sources.items()) {
      const Json& entry = item.value();
      const std::string name = sources.is_object() ? item.key() : entry.at("name").get<std::string>();
      templates_[name].source = sources.is_object() ? entry : entry.at("template");
    }
  });
}

// As in transformers.
const ChatRenderer& ChatTemplate::SelectRenderer(const Conversation& conversation) {
  const bool uses_tools = !conversation.tools.is_null() && templates_.contains("tool_use");
  const auto found = templates_.find(uses_tools ? "tool_use" : "default");
  if (found == templates_.end())
    throw InputError(
        "the base has several chat templates, and none is named default. Set data.chat_template.");
  auto& [source, renderer] = found->second;
  return renderer ? *renderer : renderer.emplace(source, name_, tokenizer_);
}

// A template writes the start token itself if its model needs one. The plain template cannot know.
std::vector<int32_t> ChatTemplate::Encode(std::string_view text) {
  return is_plain_ ? tokenizer_.Encode(text) : tokenizer_.EncodeVerbatim(text);
}

// An exchange joins the example before it if its prompt goes on from just that text.
void ChatTemplate::Append(const Conversation& conversation, v1::Examples& examples) {
  std::string previous_text;  // Without its end token.
  int32_t previous_end_token = 0;
  for (const Exchange& exchange : RenderExchanges(SelectRenderer(conversation), conversation)) {
    const bool continues = !previous_text.empty() && exchange.prompt.starts_with(previous_text);
    if (!continues || !TryAppendExchange(exchange, previous_text.size(), previous_end_token, examples))
      TryAppendExchange(exchange, std::nullopt, previous_end_token, examples);
    previous_text = exchange.prompt + exchange.answer;
    previous_end_token = exchange.end_token;
  }
}

// With a `joined_length`, the last example already has so many bytes of the prompt, and then
// `previous_end_token`. It then returns false unless the rest of the prompt starts with that token. Encoding
// starts at the token, since it may take the white space after it.
bool ChatTemplate::TryAppendExchange(const Exchange& exchange, std::optional<size_t> joined_length,
                                     int32_t previous_end_token, v1::Examples& examples) {
  const auto encode = [&](const std::string& text) {
    return joined_length ? tokenizer_.EncodeVerbatim(text) : Encode(text);
  };
  const std::string prompt = exchange.prompt.substr(joined_length.value_or(0));
  const std::vector<int32_t> prompt_ids = encode(prompt);
  if (joined_length && (prompt_ids.empty() || prompt_ids[0] != previous_end_token)) return false;

  // These are the ids that transformers gives. They are used unless a token spans the end of a generation
  // prompt.
  std::vector<int32_t> ids =
      encode(prompt + exchange.answer + tokenizer_.Decode(std::span(&exchange.end_token, 1)));
  size_t first_supervised = std::ranges::mismatch(ids, prompt_ids).in1 - ids.begin();
  if (ids.empty() || ids.back() != exchange.end_token ||
      (exchange.has_generation_prompt && first_supervised < prompt_ids.size())) {
    ids = prompt_ids;
    first_supervised = ids.size();
    tokenizer_.Continue(exchange.answer, ids);
    ids.push_back(exchange.end_token);
  }
  if (joined_length) {
    Extend(std::span(ids).subspan(1), first_supervised - 1, examples);
  } else {
    graft::Append(ids, first_supervised, examples);
  }
  return true;
}

std::string ChatTemplate::RenderPrompt(const Conversation& conversation) {
  return RenderGenerationPrompt(SelectRenderer(conversation), conversation);
}

std::vector<std::string> ChatTemplate::ListUnusedKeys(const Conversation& conversation) {
  static const std::set<std::string> kStandardKeys = {"role", "content", "reasoning_content", "tool_calls",
                                                      "tool_call_id"};
  const ChatRenderer& renderer = SelectRenderer(conversation);
  std::vector<std::string> keys;
  for (const Turn& turn : conversation.turns) {
    for (const auto& item : turn.message.items()) {
      if (!kStandardKeys.contains(item.key()) && !renderer.UsesMessageKey(turn.role(), item.key()))
        keys.push_back("messages[]." + item.key());
    }
  }
  return keys;
}

std::string ExportPlainChatTemplate(Tokenizer& tokenizer) {
  if (!ValueOr(Json::parse(tokenizer.settings()), "chat_template", Json()).is_null()) return "";
  std::string start = tokenizer.Decode(tokenizer.start_tokens());
  // Some tokenizers put a space before the first word of a text, but not after a spelled start token.
  if (tokenizer.Encode(start + "User:") != tokenizer.Encode("User:")) start += ' ';
  const std::string end = tokenizer.Decode(tokenizer.end_tokens().first(1));
  return fmt::format("{{% set eos_token = {} %}}{{{{ {} }}}}{}", Dump(end), Dump(start), kPlainTemplate);
}

}  // namespace graft
