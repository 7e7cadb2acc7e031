#include "datasets/chat/chat_renderer.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/chat/rewrites.h"
#include "datasets/tokenizer/settings.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr size_t kTurnLimit = 2000;  // Each answer takes renderings of all that comes before it.

OrderedJson Defused(const OrderedJson& json, const Tokenizer& tokenizer) {
  if (json.is_string()) return tokenizer.Defuse(json.get_ref<const std::string&>());
  if (!json.is_structured()) return json;
  OrderedJson copy(json.type());
  for (const auto& item : json.items()) {
    (json.is_array() ? copy.emplace_back() : copy[tokenizer.Defuse(item.key())]) =
        Defused(item.value(), tokenizer);
  }
  return copy;
}

// An assistant's reasoning tags stay tokens, and an end token at the end of its text is the end of the turn.
void EscapeSpecialTokens(Turn& turn, const Tokenizer& tokenizer) {
  const bool is_assistant = turn.role() == "assistant";
  if (const auto end = tokenizer.FindTrailingEndToken(turn.content()); end && is_assistant)
    turn.content().resize(end->offset);
  turn.message = Defused(turn.message, tokenizer);
  for (const std::string_view tag : {kReasoningStart, kReasoningEnd}) {
    if (is_assistant) turn.content() = Replaced(turn.content(), tokenizer.Defuse(tag), tag);
  }
}

Conversation MakeProbe(std::initializer_list<std::pair<const char*, const char*>> turns) {
  Conversation probe;
  for (const auto& [role, content] : turns) probe.Add(role, content);
  return probe;
}

Conversation MakeToolListProbe(bool is_wrapped) {
  Conversation probe = MakeProbe({{"user", "u"}});
  probe.tools = OrderedJson::parse(
      R"([{"name": "OfferedMark", "description": "d", "parameters": {"type": "object", "properties": {}}}])");
  if (is_wrapped) WrapToolDefinitions(probe);
  return probe;
}

Conversation MakeToolCallProbe() {
  Conversation probe = MakeToolListProbe(/*is_wrapped=*/true);
  probe.Add("assistant", "");
  probe.turns.back().message["tool_calls"] = OrderedJson::parse(
      R"([{"id": "call_1", "type": "function", "function": {"name": "CalledMark", "arguments": {"a": "ArgumentMark"}}}])");
  probe.Add("tool", "ResultMark");
  probe.turns.back().message["tool_call_id"] = "call_1";
  return probe;
}

}  // namespace

ChatRenderer::ChatRenderer(const std::string& source, std::string name, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), name_(std::move(name)), end_of_turn_(tokenizer.end_token()) {
  ReadingJson(name_, [&] {
    render_ = jinja::Compile(DecodeText(source, "chat_template"));
    const Json settings = Json::parse(tokenizer.settings());
    // Each model's tokenizer class has a default, which is the token that starts its sequences.
    const auto class_name = ValueOr<std::string>(settings, "tokenizer_class", "");
    if (!settings.contains("bos_token") && class_name != "PreTrainedTokenizerFast" &&
        class_name != "TokenizersBackend")
      jinja::Set(constants_, "bos_token",
                 DecodeText(tokenizer.Decode(tokenizer.start_tokens()), "the start token"));
    for (const auto& [variable, text] : ListNamedTokens(settings)) jinja::Set(constants_, variable, text);
    jinja::Set(constants_, "eos_token",
               DecodeText(tokenizer.Decode(std::span(&end_of_turn_, 1)), "the end token"));
    jinja::Set(constants_, "documents", jinja::Value::None());
  });
  const auto shows_user = [&] {
    return TryRender(MakeProbe({{"user", "UserMark"}}), true).contains("UserMark");
  };
  if (!shows_user()) {
    needs_content_parts_ = true;  // As in the templates of vision models.
    needs_content_parts_ = shows_user();
  }
  takes_system_ =
      TryRender(MakeProbe({{"system", "SystemMark"}, {"user", "u"}}), true).contains("SystemMark");
  ProbeTools();
  ProbeEndOfTurn();
}

void ChatRenderer::ProbeTools() {
  const auto shows_list = [&](bool is_wrapped) {
    return TryRender(MakeToolListProbe(is_wrapped), true).contains("OfferedMark");
  };
  needs_wrapped_tools_ = !shows_list(false) && shows_list(true);
  takes_tool_list_ = shows_list(true);
  const auto shows_calls = [&] {
    const std::string text = TryRender(MakeToolCallProbe(), true);
    return text.contains("CalledMark") && text.contains("ArgumentMark") && text.contains("ResultMark");
  };
  needs_numbered_calls_ = !shows_calls();
  takes_tool_calls_ = shows_calls();
}

void ChatRenderer::ProbeEndOfTurn() {
  Conversation probe = MakeProbe({{"system", "s"}, {"user", "u"}, {"assistant", kAnswerMark}});
  const Input input = Prepare(probe);
  std::string text = Render(input, input.turns.size(), false);
  if (!text.contains(kAnswerMark)) throw InputError("{} leaves out the assistant's answer", name_);
  text.erase(0, text.find(kAnswerMark));
  const auto spell = [&](int32_t id) { return tokenizer_.Decode(std::span(&id, 1)); };

  std::optional<int32_t> token = tokenizer_.FirstSpecialToken(text);
  if (!token) {
    // Some templates end a turn only with the header of the next one, which the base then lists as an end
    // token.
    probe.Add("user", "u");
    const std::string longer = TryRender(probe, true);
    token = tokenizer_.FirstSpecialToken(longer.substr(std::min(longer.find(kAnswerMark), longer.size())));
    if (token && tokenizer_.IsEndToken(*token)) end_of_turn_ = *token;
    return;
  }
  written_end_ = text.substr(std::min(text.find(spell(*token)), text.size()));
  // The end is the first end token in a run of special tokens. A base that has none among them has never
  // learned to write them, and an adapter cannot teach it.
  for (std::string rest = written_end_; token && rest.starts_with(spell(*token));
       token = tokenizer_.FirstSpecialToken(rest)) {
    if (tokenizer_.IsEndToken(*token)) {
      end_of_turn_ = *token;
      written_end_ = rest;
      return;
    }
    rest.erase(0, spell(*token).size());
  }
}

std::string ChatRenderer::TryRender(const Conversation& probe, bool add_generation_prompt) const {
  try {
    const Input input = Prepare(probe);
    return Render(input, input.turns.size(), add_generation_prompt);
  } catch (const jinja::WorkLimitError&) {
    throw;  // Every other probe would take as long.
  } catch (const InputError&) {
    return "";
  }
}

ChatRenderer::Input ChatRenderer::Prepare(Conversation conversation) const {
  if (conversation.turns.empty() || conversation.turns.size() > kTurnLimit)
    throw InputError("a conversation has between 1 and {} turns", kTurnLimit);
  if (needs_wrapped_tools_) WrapToolDefinitions(conversation);
  if (!takes_tool_calls_) WriteToolCallsAsText(conversation);
  if (!takes_tool_list_) WriteToolListAsText(conversation);
  if (needs_numbered_calls_) NumberToolCalls(conversation);
  if (!takes_system_) MoveSystemToUser(conversation);

  Input input{.turns = std::move(conversation.turns), .variables = constants_};
  for (Turn& turn : input.turns) {
    EscapeSpecialTokens(turn, tokenizer_);
    input.messages.push_back(ToMessageValue(turn));
  }
  jinja::Set(input.variables, "tools", jinja::Value::FromJson(Defused(conversation.tools, tokenizer_)));
  for (const auto& item : conversation.template_variables.items()) {
    if (!item.value().is_null())
      jinja::Set(input.variables, item.key(), jinja::Value::FromJson(Defused(item.value(), tokenizer_)));
  }
  return input;
}

jinja::Value ChatRenderer::ToMessageValue(const Turn& turn) const {
  OrderedJson message = turn.message;
  // Templates disagree on the key.
  if (const OrderedJson reasoning = message.value("reasoning_content", OrderedJson()); !reasoning.is_null()) {
    message["thinking"] = reasoning;
    message["reasoning"] = reasoning;
  }
  if (needs_content_parts_)
    message["content"] = OrderedJson::array({{{"type", "text"}, {"text", turn.content()}}});
  return jinja::Value::FromJson(message);
}

std::string ChatRenderer::RenderMessages(const Input& input, jinja::List messages,
                                         bool add_generation_prompt) const {
  jinja::Dict variables = input.variables;
  jinja::Set(variables, "messages", std::move(messages));
  jinja::Set(variables, "add_generation_prompt", add_generation_prompt);
  try {
    return render_(std::move(variables));
  } catch (const jinja::WorkLimitError& error) {
    throw jinja::WorkLimitError("{}: {}", name_, error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", name_, error.what());
  }
}

std::string ChatRenderer::Render(const Input& input, size_t turn_count, bool add_generation_prompt) const {
  return RenderMessages(input, {std::from_range, std::span(input.messages).first(turn_count)},
                        add_generation_prompt);
}

std::string ChatRenderer::RenderWithTurn(const Input& input, size_t turn_count, const Turn& last) const {
  jinja::List messages(std::from_range, std::span(input.messages).first(turn_count));
  messages.push_back(ToMessageValue(last));
  return RenderMessages(input, std::move(messages), /*add_generation_prompt=*/false);
}

int32_t ChatRenderer::RemoveEndOfTurn(std::string& answer) const {
  if (!written_end_.empty() && answer.ends_with(written_end_)) {
    answer.resize(answer.size() - written_end_.size());
    return end_of_turn_;
  }
  // A tool call may have an end token of its own.
  const std::optional<Tokenizer::TrailingToken> end = tokenizer_.FindTrailingEndToken(answer);
  answer.resize(end ? end->offset : answer.find_last_not_of('\n') + 1);
  return end ? end->id : end_of_turn_;
}

bool ChatRenderer::UsesMessageKey(const std::string& role, const std::string& key) const {
  constexpr size_t kProbeLimit = 1000;
  if (const auto known = used_message_keys_.find({role, key}); known != used_message_keys_.end())
    return known->second;
  if (used_message_keys_.size() == kProbeLimit) return false;
  Conversation probe =
      role == "tool" ? MakeToolCallProbe() : MakeProbe({{"system", "s"}, {"user", "u"}, {"assistant", "a"}});
  const std::string without_key = TryRender(probe, false);
  for (Turn& turn : probe.turns) {
    if (turn.role() == role) turn.message[key] = "KeyMark";
  }
  return used_message_keys_[{role, key}] = TryRender(probe, false) != without_key;
}

}  // namespace graft
