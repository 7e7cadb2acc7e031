#include "evaluation/query.h"

#include "common/text.h"
#include "datasets/data_spec.h"
#include "datasets/prompts.h"
#include "evaluation/prompting.h"

namespace graft {
namespace {

void RequireBetween(const char* option, double value, double least, double most) {
  if (!(value >= least) || value > most)
    throw InputError("--{} must be between {} and {}", option, least, most);
}

constexpr int kNewTokenLimit = 1 << 20;

void ResolveGeneration(v1::Query::Generation& generation) {
  if (generation.has_prompt() != generation.input().empty())
    throw InputError("give either --prompt or --input");
  const Decoding usual;
  if (!generation.has_max_new_tokens()) generation.set_max_new_tokens(usual.max_new_tokens);
  if (!generation.has_top_p()) generation.set_top_p(usual.top_p);
  if (!generation.has_beams()) generation.set_beams(usual.beams);
  if (!generation.has_length_penalty()) generation.set_length_penalty(usual.length_penalty);
  RequireBetween("max-new-tokens", generation.max_new_tokens(), 1, kNewTokenLimit);
  RequireBetween("temperature", generation.temperature(), 0, 100);
  if (generation.has_top_k()) RequireBetween("top-k", generation.top_k(), 1, 1 << 30);
  RequireBetween("top-p", generation.top_p(), 0, 1);
  RequireBetween("beams", generation.beams(), 1, 100);
  RequireBetween("length-penalty", generation.length_penalty(), -10, 10);
  if (generation.has_no_repeat_ngram())
    RequireBetween("no-repeat-ngram", generation.no_repeat_ngram(), 2, 1000);
}

void ResolveScoring(v1::Query::Scoring& scoring) {
  if (!scoring.has_max_new_tokens()) scoring.set_max_new_tokens(256);
  if (!scoring.has_shots()) scoring.set_shots(4);
  if (!scoring.has_orders()) scoring.set_orders(3);
  RequireBetween("max-new-tokens", scoring.max_new_tokens(), 1, kNewTokenLimit);
  RequireBetween("shots", scoring.shots(), 1, 1000);
  RequireBetween("orders", scoring.orders(), 1, 100);
  std::vector<std::string> names = {"all"};
  for (const Baseline& baseline : Baselines()) names.push_back(baseline.name);
  for (const std::string& name : scoring.compare()) {
    if (!std::ranges::contains(names, name))
      throw InputError("--compare has \"{:.80}\", and takes: {}.{}", name, Join(names),
                       Suggestion(name, names));
  }
}

}  // namespace

void ResolveQuery(v1::Query& query) {
  query.has_scoring() ? ResolveScoring(*query.mutable_scoring())
                      : ResolveGeneration(*query.mutable_generation());
}

Json Answer(v1::Query query, const QueryInputs& inputs) {
  ResolveQuery(query);
  return query.has_scoring() ? AnswerScoring(query.scoring(), inputs) : AnswerGeneration(query, inputs);
}

v1::DataSpec SelectPromptSpec(const v1::Query::Generation& generation, const v1::DataSpec& data) {
  const auto number = generation.has_section() ? std::optional(generation.section()) : std::nullopt;
  if (!generation.chat()) return generation.raw() ? v1::DataSpec() : SectionToPrompt(data, number);
  // Only the chat template applies, so that any question or conversation can be asked.
  const v1::DataSpec section = number ? SectionToPrompt(data, number) : FindChatSection(data).value_or(data);
  v1::DataSpec chat;
  chat.set_chat(true);
  if (section.has_chat_template_source()) {
    chat.set_chat_template(section.chat_template());
    chat.set_chat_template_source(section.chat_template_source());
  }
  return chat;
}

std::vector<std::string> FilesOf(const v1::Query& query, const std::vector<v1::JobSpec>& adapters) {
  if (query.has_scoring()) return FilesOf(query.scoring().job().data());
  const v1::Query::Generation& generation = query.generation();
  std::vector<std::string> names = {generation.input(), generation.retrieve_from()};
  for (size_t i = 0; i < adapters.size() && generation.retrieve_from().empty(); ++i)
    names.push_back(SelectPromptSpec(generation, adapters[i].data()).retrieve().location());
  std::erase(names, "");
  return names;
}

int ContextOf(const Checkpoint* adapter, const ModelSpec& model) {
  return model.context -
         (adapter == nullptr ? 0 : AdapterSpec::Of(adapter->job, model).framing.virtual_tokens);
}

}  // namespace graft
