#include "datasets/chat/exchanges.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/chat/coverage.h"
#include "datasets/chat/rewrites.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// In bytes, and never inside a character.
size_t MeasureCommonPrefix(std::string_view first, std::string_view second) {
  size_t length = std::ranges::mismatch(first, second).in1 - first.begin();
  while (length > 0 && length < first.size() && !StartsCharacter(first[length])) --length;
  return length;
}

// Removes `tag` and the white space around it from the start of `text`, if it is there.
void RemoveLeadingTag(std::string& text, std::string_view tag) {
  if (!Trim(text).starts_with(tag)) return;
  text.erase(0, text.find_first_not_of(" \n", text.find(tag) + tag.size()));
}

// The first turn before `index` that `prompt` should have but lacks. Turns before an earlier supervised one
// were looked for in its prompt.
const Turn* FindLostContext(const ChatRenderer::Input& input, size_t index, const std::string& prompt) {
  for (; index > 0 && !input.turns[index - 1].supervised; --index) {
    const Turn& turn = input.turns[index - 1];
    if (turn.role() != "assistant" && !HasLongestWord(prompt, turn.content())) return &turn;
  }
  return nullptr;
}

// Renders the supervised turn at one index.
class ExchangeBuilder {
 public:
  ExchangeBuilder(const ChatRenderer& renderer, const ChatRenderer::Input& input, size_t index)
      : renderer_(renderer), input_(input), index_(index), prompt_(renderer.Render(input, index, true)) {}

  const std::string& generation_prompt() const { return prompt_; }

  Exchange Build() const {
    const Turn& turn = input_.turns[index_];
    Exchange exchange = RenderTurn(turn);
    if (FindLostAnswerPart(turn, exchange.answer) && HasReasoning(turn))
      exchange = RenderWithReasoningAsText(turn);
    if (const std::optional<std::string> part = FindLostAnswerPart(turn, exchange.answer)) {
      throw InputError("{} leaves out this answer's {}. Change the message, or set data.chat_template.",
                       renderer_.name(), *part);
    }
    return exchange;
  }

 private:
  static bool HasReasoning(const Turn& turn) {
    return turn.message.contains("reasoning_content") || turn.content().contains(kReasoningEnd);
  }

  Exchange RenderTurn(const Turn& turn) const {
    const std::string whole = renderer_.RenderWithTurn(input_, index_, turn);
    const bool continues_prompt = whole.starts_with(prompt_);
    const size_t start = continues_prompt ? prompt_.size() : FindAnswerStart(whole);
    Exchange exchange{.prompt = whole.substr(0, start), .answer = whole.substr(start)};
    // Mistral's templates write the system text only while no answer follows.
    exchange.has_generation_prompt = continues_prompt || LosesSystemText(exchange.prompt);
    if (exchange.has_generation_prompt) exchange.prompt = prompt_;
    exchange.end_token = renderer_.RemoveEndOfTurn(exchange.answer);
    return exchange;
  }

  bool LosesSystemText(const std::string& text) const {
    return std::ranges::any_of(std::span(input_.turns).first(index_), [&](const Turn& turn) {
      return turn.role() == "system" && !HasLongestWord(text, turn.content()) &&
             HasLongestWord(prompt_, turn.content());
    });
  }

  // For a `whole` that does not start with the generation prompt. A stand-in answer shows where the text
  // starts.
  size_t FindAnswerStart(const std::string& whole) const {
    const std::string marked =
        renderer_.RenderWithTurn(input_, index_, {{{"role", "assistant"}, {"content", kAnswerMark}}});
    const size_t mark = marked.rfind(kAnswerMark);
    const size_t history_length = MeasureCommonPrefix(prompt_, renderer_.Render(input_, index_, false));
    const size_t shared_length = MeasureCommonPrefix(whole, marked);
    // Only the generation prompt's own text differs, as where it opens a reasoning block.
    const size_t header_end = std::min({mark, shared_length, MeasureCommonPrefix(prompt_, marked)});
    if (header_end >= history_length) return header_end;

    // The template rewrites earlier turns once they are answered.
    const std::string header = prompt_.substr(history_length);
    const size_t header_start = header.empty() ? std::string::npos : marked.rfind(header, mark);
    size_t start = header_start == std::string::npos ? mark : header_start + header.size();
    if (start == mark && mark != std::string::npos && mark > 0 && marked[mark - 1] == ' ' &&
        !prompt_.ends_with(' '))
      --start;  // The model writes that space, or leaves it out before a tool call.
    if (start > shared_length)
      throw InputError("cannot tell where the answer starts under {}", renderer_.name());
    return start;
  }

  // The template renders the rest of the turn, and the reasoning goes in front of that.
  Exchange RenderWithReasoningAsText(Turn turn) const {
    auto [reasoning, text] = SplitInlineReasoning(turn.content());
    if (const std::string field = turn.message.value("reasoning_content", ""); !field.empty())
      reasoning.insert(0, fmt::format("{}\n{}\n{}\n\n", kReasoningStart, field, kReasoningEnd));
    turn.message.erase("reasoning_content");
    turn.content() = text;
    Exchange exchange = RenderTurn(turn);

    std::string rest = exchange.answer;
    RemoveLeadingTag(rest, kReasoningStart);
    if (Trim(rest).starts_with(kReasoningEnd)) exchange.answer = rest;  // The template wrote an empty block.
    RemoveLeadingTag(exchange.answer, kReasoningEnd);
    if (exchange.answer.starts_with(' ') && !text.starts_with(' ')) exchange.answer.erase(0, 1);
    if (Trim(prompt_).ends_with(kReasoningStart)) {
      exchange.prompt = prompt_;
      exchange.has_generation_prompt = true;
      RemoveLeadingTag(reasoning, kReasoningStart);
    }
    exchange.answer.insert(0, reasoning);
    return exchange;
  }

  const ChatRenderer& renderer_;
  const ChatRenderer::Input& input_;
  size_t index_;
  std::string prompt_;
};

// Calls `render`, which returns the first context turn that the template lost. If that is a system turn, it
// is called again with the system text in the user's turns.
void RenderWithoutLoss(const ChatRenderer& renderer, Conversation conversation,
                       const std::function<const Turn*(const ChatRenderer::Input&)>& render) {
  for (const bool moves_system : {false, true}) {
    if (moves_system) MoveSystemToUser(conversation);
    const ChatRenderer::Input input = renderer.Prepare(conversation);
    const Turn* lost = render(input);
    if (lost == nullptr) return;
    if (moves_system || lost->role() != "system") {
      throw InputError(
          "{} leaves out the {} message {:.60}. Change the conversation, or set data.chat_template.",
          renderer.name(), lost->role(), Dump(lost->content()));
    }
  }
}

}  // namespace

std::vector<Exchange> RenderExchanges(const ChatRenderer& renderer, const Conversation& conversation) {
  std::vector<Exchange> exchanges;
  RenderWithoutLoss(renderer, conversation, [&](const ChatRenderer::Input& input) -> const Turn* {
    exchanges.clear();
    for (size_t index = 0; index < input.turns.size(); ++index) {
      if (!input.turns[index].supervised) continue;
      if (index == 0)
        throw InputError(
            "the conversation starts with the assistant. Remove that turn, or give it \"weight\": 0.");
      const ExchangeBuilder builder(renderer, input, index);
      if (const Turn* lost = FindLostContext(input, index, builder.generation_prompt())) return lost;
      exchanges.push_back(builder.Build());
    }
    return nullptr;
  });
  return exchanges;
}

std::string RenderGenerationPrompt(const ChatRenderer& renderer, const Conversation& conversation) {
  std::string prompt;
  RenderWithoutLoss(renderer, conversation, [&](const ChatRenderer::Input& input) {
    prompt = renderer.Render(input, input.turns.size(), true);
    return FindLostContext(input, input.turns.size(), prompt);
  });
  return prompt;
}

}  // namespace graft
