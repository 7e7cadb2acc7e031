#include "evaluation/questions.h"

#include <cmath>

#include "common/text.h"
#include "datasets/labels.h"

namespace graft {
namespace {

// The texts between learned tokens.
std::vector<std::string> TextsOf(std::span<const int32_t> ids, const Tokenizer& tokenizer) {
  std::vector<std::string> texts;
  for (auto at = std::ranges::find(ids, kStartToken) + 1; at < ids.end();) {
    const auto end = std::find_if(at, ids.end(), IsLearned);
    texts.push_back(tokenizer.Decode({at, end}));
    at = end == ids.end() ? end : end + 1;
  }
  return texts;
}

Question Labelled(const Example& example, const Tokenizer& tokenizer) {
  Question question{.label = example.label.value_or(0)};
  if (example.stem_length() == 0) {
    question.input = Join(TextsOf(example.Branch(0).ids, tokenizer), "\n");
    return question;
  }
  question.input = TextsOf(example.Stem().ids, tokenizer)[0];
  for (int index = 0; index < example.sequences(); ++index)
    question.choices.push_back(fmt::format(" {}", Trim(TextsOf(example.Sequence(index), tokenizer)[1])));
  return question;
}

// The first answer of a conversation, or the chosen one of a pair.
Question Written(const Example& example, const Tokenizer& tokenizer, int32_t& end_token) {
  const int prompt = example.prompt_length();
  const int limit = example.stem_length() + example.Branch(0).length();
  int end = prompt;
  while (end < limit && example.supervised[end]) ++end;
  if (tokenizer.IsEndToken(example.ids[end - 1])) end_token = example.ids[--end];
  const std::span<const int32_t> start = tokenizer.start_tokens();
  const bool has_start =
      std::ssize(start) <= prompt && std::ranges::equal(start, example.ids.first(start.size()));
  return {.input = tokenizer.Decode(example.ids.first(prompt).subspan(has_start ? start.size() : 0)),
          .answer = tokenizer.Decode(example.Part(prompt, end).ids, example.ids[prompt - 1]),
          .has_start_tokens = has_start};
}

}  // namespace

Questions::Questions(const PreparedData& data, const Tokenizer& tokenizer)
    : task(data.sections[0].spec.task()), end_token(tokenizer.end_token()) {
  for (const Section& section : data.sections) {
    if (!HasLabels(task) && !section.has_prompts())
      throw InputError("it has only running text, so there is no question to ask");
    chat |= section.spec.chat();
    for (const auto& [spool, list] : {std::pair(section.train, &train), std::pair(section.eval, &held_out)}) {
      if (!spool) continue;
      spool->ForEach([&, &to = *list](const Example& example, Origin) {
        to.push_back(example.label ? Labelled(example, tokenizer) : Written(example, tokenizer, end_token));
      });
    }
  }
  if (HasLabels(task)) NameLabels(ClassesOf(data.spec));
}

void Questions::NameLabels(const std::vector<std::string>& classes) {
  for (std::string name : classes) {
    std::ranges::replace(name, '_', ' ');
    candidates.push_back(" " + name);
  }
  constexpr int kSteps = 5;
  const auto [lowest, highest] = std::ranges::minmax(train, {}, &Question::label);
  for (int step = 0; classes.empty() && lowest.choices.empty() && step <= kSteps; ++step) {
    scale.push_back(std::lerp(lowest.label, highest.label, static_cast<double>(step) / kSteps));
    candidates.push_back(fmt::format(" {:.3g}", scale.back()));
  }
  for (Question& question : train) {
    const auto nearest =
        std::ranges::min_element(scale, {}, [&](double value) { return std::abs(value - question.label); });
    question.answer = CandidatesFor(
        question)[scale.empty() ? static_cast<size_t>(question.label) : nearest - scale.begin()];
  }
}

}  // namespace graft
