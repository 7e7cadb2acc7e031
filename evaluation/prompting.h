#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datasets/tokenizer/pattern.h"
#include "engine/generate.h"
#include "evaluation/questions.h"

namespace graft {

// A way to get answers from a bare base.
struct Baseline {
  enum class Shots { kNone, kRandom, kRetrieved, kRandomLabels };

  std::string name;
  Shots shots = Shots::kNone;
  bool reasons = false;  // Its examples are worked, or with none, it is told to think step by step.
};

const std::vector<Baseline>& Baselines();

struct PromptingOptions {
  int shots, orders;
  std::vector<std::string> wordings;  // Templates of {input}. By default, the task's.
  std::optional<Pattern> answer;      // A text's answer is its last match, or else all of it.
  int max_new_tokens;
};

// The trials of one baseline. Both lists start with the first wording and the first order.
struct Trials {
  std::vector<v1::Evaluation> wordings, orders;
};

// Asks a job's held-out questions. Everything throws InputError.
class Prompter {
 public:
  Prompter(Executor& executor, Tokenizer& tokenizer, const Questions& questions,
           const PromptingOptions& options);

  // Whether it makes sense for these questions.
  bool Suits(const Baseline& baseline) const;
  Trials Try(const Baseline& baseline);
  // With each prompt as it was in training, and an answer that runs to its end token.
  double ExactMatch(const Adapter* adapter);

 private:
  using Wording = std::pair<std::string, std::string>;  // Before the input and after it.

  std::vector<std::vector<Question>> ChooseShots(const Baseline& baseline) const;
  std::string Extract(const std::string& text) const;
  std::vector<int32_t> Encode(const std::string& prompt, const Question& question, int more_tokens,
                              const Adapter* adapter = nullptr);
  v1::Evaluation Ask(const std::vector<std::string>& prompts, bool thinks);
  v1::Evaluation Choose(const std::vector<std::string>& prompts);
  std::vector<std::string> Write(const std::vector<std::string>& prompts, const Adapter* adapter,
                                 bool one_paragraph, int tokens);
  double ShareRight(const std::vector<std::string>& answers) const;

  Executor& executor_;
  Tokenizer& tokenizer_;
  const Questions& questions_;
  const PromptingOptions& options_;
  std::vector<Wording> wordings_;
};

}  // namespace graft
