#pragma once

#include <string>
#include <vector>

#include "datasets/labels.h"
#include "engine/tasks/task.h"

// classify, similarity and multiple_choice (Radford et al., 2018): a linear head on one token of each
// sequence.
namespace graft {

// The classes or the choices. 0 if labels are scores.
int AnswersOf(const v1::JobSpec& spec);
int HeadOutputsOf(const v1::JobSpec& spec);
// See TaskHead. Empty for a task with no labels.
std::string HeadMeaning(const v1::JobSpec& spec);

// From the head's scores for an example's sequences: the log-probability of each answer, or else the one
// score.
std::vector<double> Predict(std::span<const float> scores, int answers);

// In place.
void LogSoftmax(std::span<double> logits);

}  // namespace graft
