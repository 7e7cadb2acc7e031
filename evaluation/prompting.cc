#include "evaluation/prompting.h"

#include "common/json.h"
#include "common/text.h"
#include "datasets/search_index.h"
#include "engine/inference.h"
#include "engine/tasks/labelled.h"
#include "engine/tasks/metrics.h"

namespace graft {
namespace {

constexpr std::string_view kInput = "{input}";
constexpr const char* kBreak = "\n\n";

std::vector<std::string> UsualWordings(const Questions& questions) {
  if (questions.candidates.empty()) return {"{input}"};
  if (questions.scale.empty()) return {"{input}\nLabel:", "{input}\nCategory:", "{input}\nAnswer:"};
  const std::string range = fmt::format("from{} to{}", questions.candidates[0], questions.candidates.back());
  return {"{input}\nSimilarity, " + range + ":", "{input}\nScore, " + range + ":",
          "{input}\nHow alike, " + range + "? Answer:"};
}

// Up to the first blank line after some text. A bare base would go on with a question of its own.
size_t ParagraphEnd(const std::string& text) { return text.find(kBreak, text.find_first_not_of(" \n")); }

}  // namespace

const std::vector<Baseline>& Baselines() {
  using enum Baseline::Shots;
  static const std::vector<Baseline> kBaselines = {{"zero-shot"},
                                                   {"few-shot", kRandom},
                                                   {"random-labels", kRandomLabels},
                                                   {"retrieved", kRetrieved},
                                                   {"chain-of-thought", kRandom, true},
                                                   {"zero-shot-chain-of-thought", kNone, true}};
  return kBaselines;
}

Prompter::Prompter(Executor& executor, Tokenizer& tokenizer, const Questions& questions,
                   const PromptingOptions& options)
    : executor_(executor), tokenizer_(tokenizer), questions_(questions), options_(options) {
  if (questions.chat && !options.wordings.empty())
    throw InputError("--wording cannot reach inside a chat template");
  for (const std::string& wording : options.wordings.empty() ? UsualWordings(questions) : options.wordings) {
    const size_t at = wording.find(kInput);
    if (at == std::string::npos) throw InputError("--wording must have {} in it", kInput);
    wordings_.emplace_back(wording.substr(0, at), wording.substr(at + kInput.size()));
  }
}

bool Prompter::Suits(const Baseline& baseline) const {
  return !baseline.reasons || (options_.answer && !HasLabels(questions_.task));
}

std::string Prompter::Extract(const std::string& text) const {
  if (!options_.answer) return std::string(Trim(text));
  std::vector<std::string_view> matches;
  options_.answer->Split(text, matches);
  return matches.empty() ? "" : std::string(Trim(matches.back()));
}

// For each held-out question. None is that question itself.
std::vector<std::vector<Question>> Prompter::ChooseShots(const Baseline& baseline) const {
  using enum Baseline::Shots;
  std::vector<std::vector<Question>> all(questions_.held_out.size());
  if (baseline.shots == kNone) return all;
  const std::vector<Question>& train = questions_.train;
  std::optional<SearchIndex> index;
  if (baseline.shots == kRetrieved) {
    std::vector<std::string> inputs(train.size());
    std::ranges::transform(train, inputs.begin(), &Question::input);
    index.emplace(inputs);
  }
  std::vector<size_t> offered = Permutation(train.size(), Mix(0, "shots"));
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string& input = questions_.held_out[i].input;
    if (index) offered = index->Nearest(input, options_.shots);
    for (const size_t chosen : offered) {
      if (train[chosen].input == input) continue;
      Question& shot = all[i].emplace_back(train[chosen]);
      const std::vector<std::string>& candidates = questions_.CandidatesFor(shot);
      if (baseline.shots == kRandomLabels)
        shot.answer = candidates.empty() ? train[Mix(1, chosen) % train.size()].answer
                                         : candidates[Mix(1, chosen) % candidates.size()];
      if (!baseline.reasons && options_.answer && candidates.empty())
        shot.answer = (shot.answer.starts_with(' ') ? " " : "") + Extract(shot.answer);
      if (std::ssize(all[i]) == options_.shots) break;
    }
    std::ranges::reverse(all[i]);  // The nearest stands next to the question.
  }
  return all;
}

Trials Prompter::Try(const Baseline& baseline) {
  const std::vector<std::vector<Question>> shots = ChooseShots(baseline);
  const std::string separator =
      questions_.chat ? tokenizer_.Decode(std::span(&questions_.end_token, 1)) + "\n" : kBreak;
  const auto trial = [&](const Wording& wording, int order) {
    std::vector<std::string> prompts(shots.size());
    for (size_t i = 0; i < prompts.size(); ++i) {
      const std::vector<size_t> shuffled = Permutation(shots[i].size(), order);
      for (size_t place = 0; place < shuffled.size(); ++place) {
        const Question& shot = shots[i][order == 0 ? place : shuffled[place]];
        prompts[i] += wording.first + shot.input + wording.second + shot.answer + separator;
      }
      prompts[i] += wording.first + questions_.held_out[i].input + wording.second;
    }
    return Ask(prompts, baseline.reasons && baseline.shots == Baseline::Shots::kNone);
  };
  Trials trials;
  for (const Wording& wording : wordings_) trials.wordings.push_back(trial(wording, 0));
  trials.orders = {trials.wordings[0]};
  const bool has_order = baseline.shots != Baseline::Shots::kNone && options_.shots > 1;
  for (int order = 1; has_order && order < options_.orders; ++order)
    trials.orders.push_back(trial(wordings_[0], order));
  return trials;
}

// Thinking takes two prompts (Kojima et al., 2022).
v1::Evaluation Prompter::Ask(const std::vector<std::string>& prompts, bool thinks) {
  if (HasLabels(questions_.task)) return Choose(prompts);
  std::vector<std::string> asked = prompts;
  if (thinks) {
    for (std::string& prompt : asked)
      prompt += fmt::format("{}Let's think step by step.",
                            Trim(prompt.substr(prompt.size() - 1)).empty() ? "" : " ");
    const std::vector<std::string> thoughts =
        Write(asked, nullptr, !questions_.chat, options_.max_new_tokens);
    for (size_t i = 0; i < asked.size(); ++i) asked[i] += thoughts[i] + "\nTherefore, the answer is";
  }
  constexpr int kConclusionTokens = 12;
  v1::Evaluation evaluation;
  evaluation.set_exact_match(ShareRight(
      Write(asked, nullptr, !questions_.chat, thinks ? kConclusionTokens : options_.max_new_tokens)));
  return evaluation;
}

std::vector<int32_t> Prompter::Encode(const std::string& prompt, const Question& question, int more_tokens,
                                      const Adapter* adapter) {
  const ModelSpec& model = executor_.model().spec();
  std::vector<int32_t> ids =
      question.has_start_tokens ? tokenizer_.Encode(prompt) : tokenizer_.EncodeVerbatim(prompt);
  const int context = model.context - FramingOf(adapter, model).virtual_tokens;
  if (std::ssize(ids) + more_tokens > context)
    throw InputError(
        "a prompt of {} tokens leaves no room for its answer in the context of {}. Lower --shots.",
        ids.size(), context);
  RequireReadable({ids}, context, model);
  return ids;
}

// The candidate whose tokens are likeliest on average. A score is the mean of the scale under those
// likelihoods.
v1::Evaluation Prompter::Choose(const std::vector<std::string>& prompts) {
  v1::Examples examples;
  for (size_t i = 0; i < prompts.size(); ++i) {
    v1::Examples answers;
    int longest = 0;
    for (const std::string& candidate : questions_.CandidatesFor(questions_.held_out[i])) {
      std::vector<int32_t> ids = {0};  // So that all the others are supervised.
      tokenizer_.Continue(candidate, ids);
      Append(ids, 0, answers);
      longest = std::max(longest, static_cast<int>(ids.size()) - 1);
    }
    const std::vector<int32_t> stem = Encode(prompts[i], questions_.held_out[i], longest);
    Append(stem, stem.size(), examples);
    for (int j = 0; j < CountOf(answers); ++j)
      AddBranch(ExampleAt(answers, j).Part(1, ExampleAt(answers, j).length()), examples);
  }
  const std::vector<double>& scale = questions_.scale;
  const Metrics metrics(scale.empty() ? examples.branch_count() : 0);
  std::vector<double> sums(metrics.size());
  auto question = questions_.held_out.begin();
  ForEachOutput(executor_, nullptr, examples, [&](const Example& example, const Outputs& outputs) {
    std::vector<double> logits = BranchLosses(example, outputs.losses);
    for (int i = 0; i < example.sequences(); ++i) logits[i] /= -std::max(1, example.Branch(i).length());
    LogSoftmax(logits);
    double prediction =
        scale.empty() ? static_cast<double>(std::ranges::max_element(logits) - logits.begin()) : 0;
    for (size_t i = 0; i < scale.size(); ++i) prediction += scale[i] * std::exp(logits[i]);
    metrics.Add(question++->label, prediction, sums);
  });
  v1::Evaluation evaluation;
  metrics.Measure(sums, evaluation);
  return evaluation;
}

std::vector<std::string> Prompter::Write(const std::vector<std::string>& prompts, const Adapter* adapter,
                                         bool one_paragraph, int tokens) {
  std::vector<Request> requests;
  requests.reserve(prompts.size());
  const std::vector<int32_t> end_tokens(std::from_range, tokenizer_.end_tokens());
  for (size_t i = 0; i < prompts.size(); ++i)
    requests.push_back({Encode(prompts[i], questions_.held_out[i], 1, adapter), adapter, end_tokens});
  const TokenWatcher watch = [&](std::span<const int32_t> ids) {
    return !one_paragraph || ParagraphEnd(tokenizer_.Decode(ids)) == std::string::npos;
  };
  std::vector<std::string> texts;
  for (const Continuation& continuation : Generate(executor_, requests, {.max_new_tokens = tokens}, watch)) {
    // By way of JSON, which mends the parts of characters that a model may write.
    const std::string text =
        Json::parse(Dump(tokenizer_.Decode(continuation.ids, requests[texts.size()].prompt.back())));
    texts.push_back(one_paragraph ? text.substr(0, ParagraphEnd(text)) : text);
  }
  return texts;
}

double Prompter::ShareRight(const std::vector<std::string>& answers) const {
  double right = 0;
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::string wanted = Extract(questions_.held_out[i].answer);
    if (wanted.empty() && options_.answer)
      throw InputError("--answer matches nothing in the held-out answer {:.200}",
                       Dump(questions_.held_out[i].answer));
    right += Extract(answers[i]) == wanted ? 1 : 0;
  }
  return right / static_cast<double>(answers.size());
}

double Prompter::ExactMatch(const Adapter* adapter) {
  std::vector<std::string> prompts;
  prompts.reserve(questions_.held_out.size());
  for (const Question& question : questions_.held_out) prompts.push_back(question.input);
  return ShareRight(Write(prompts, adapter, adapter == nullptr && !questions_.chat, options_.max_new_tokens));
}

}  // namespace graft
