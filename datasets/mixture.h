#pragma once

#include <map>
#include <memory>
#include <span>

#include "datasets/spool.h"

namespace graft {

// One data section's examples, each once.
struct Section {
  v1::DataSpec spec;
  std::shared_ptr<const ExampleSpool> train;
  std::shared_ptr<const ExampleSpool> eval;  // Null without held-out data.

  // The fields that no template or record format used, each with the number of records that have a value in
  // it.
  std::map<std::string, int64_t> unused_fields;

  // Whether its examples start with a part that is not to be learned.
  bool has_prompts() const { return spec.has_prompt() || spec.chat() || spec.task() == "dpo"; }
};

// How many examples each section gives to an epoch. Weights are shares of the epoch, which is as short as it
// can be while it holds every example. Throws InputError if that is too long.
std::vector<int64_t> ExamplesPerEpoch(std::span<const Section> sections);

// These view `sections`. An epoch has each section spread evenly over it, and repeated as its weight asks.
ExampleSequence EpochOf(std::span<const Section> sections);
ExampleSequence HeldOutOf(std::span<const Section> sections);

}  // namespace graft
