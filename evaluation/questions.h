#pragma once

#include <string>
#include <vector>

#include "datasets/prepare.h"

namespace graft {

// An example as text that a bare base can be asked.
struct Question {
  std::string input;
  std::string answer;                // As it follows the input.
  std::vector<std::string> choices;  // If each question has its own.
  double label = 0;
  bool has_start_tokens = true;  // False under a chat template that writes none.
};

// A job's examples as questions. They come from its tokens, so its splits, samples and cuts hold for them
// too.
struct Questions {
  // Throws InputError for examples that have no prompt.
  Questions(const PreparedData& data, const Tokenizer& tokenizer);

  // What a question's answer is chosen from. Empty if it is written freely.
  const std::vector<std::string>& CandidatesFor(const Question& question) const {
    return question.choices.empty() ? candidates : question.choices;
  }

  std::string task;  // Empty for sft.
  bool chat = false;
  int32_t end_token = 0;
  std::vector<Question> train, held_out;
  std::vector<std::string> candidates;  // The classes, or steps along the scale of the scores.
  std::vector<double> scale;            // Those steps' values.

 private:
  void NameLabels(const std::vector<std::string>& classes);
};

}  // namespace graft
