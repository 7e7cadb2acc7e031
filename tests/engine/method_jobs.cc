#include "tests/engine/method_jobs.h"

#include "engine/methods/registry.h"
#include "proto/json.h"

namespace graft {
namespace {

const std::map<std::string, std::string>& Variants() {
  static const std::map<std::string, std::string> kVariants = {
      {"fusion", R"("method": {"type": "fusion", "adapters": ["pfeiffer-1", "pfeiffer-2"]})"},
      {"rslora_plus", R"("method": {"rslora": true, "lora_plus": 4, "dropout": 0.1, "layers": [-1]})"},
      {"prefix_mlp", R"("method": {"type": "prefix", "tokens": 3, "mlp_width": 5})"},
      {"combined",
       R"("method": {"combined": [{"type": "ia3"}, {"type": "prompt"}, {"type": "loreft"}, {"type": "dora"}]})"},
      {"stacked",
       R"("method": {"type": "lora"}, "on_top_of": ["lora-1", "houlsby-1", "full-1", "prefix-1"])"},
      {"reused_mask",
       R"("method": {"type": "lottery_ticket", "mask_from": "lottery_ticket-1"}, "on_top_of": ["lottery_ticket-2"])"}};
  return kVariants;
}

v1::Examples PromptedExamples(int vocabulary, const std::string& name) {
  v1::Examples examples;
  uint64_t key = Mix(0, name);
  for (const int length : {19, 24, 13, 30, 16}) {
    std::vector<int32_t> ids(length);
    for (int i = 0; i < length; ++i)
      ids[i] = i < 9 ? i : static_cast<int32_t>((key = Mix(key, 0)) % (vocabulary - 1));
    Append(ids, 9 + length / 6, examples);
  }
  return examples;
}

}  // namespace

std::vector<std::string> MethodCases() {
  std::vector<std::string> cases;
  for (const MethodKind& kind : MethodKinds()) {
    if (!Variants().contains(kind.type)) cases.push_back(kind.type);
  }
  for (const auto& [name, json] : Variants()) cases.push_back(name);
  return cases;
}

SyntheticJob MethodJob(Rig& rig, const std::string& method, const std::string& train,
                       const std::string& name) {
  const std::string keys = method.starts_with('"') ? method
                           : Variants().contains(method)
                               ? Variants().at(method)
                               : fmt::format(R"("method": {{"type": "{}"}})", method);
  v1::JobSpec spec;
  FromJsonText(fmt::format(R"({{"name": "{}", {}, "train": {{"batch_size": 3, {}}}}})", name, keys, train),
               spec);
  std::vector<v1::Reference> references;
  References checkpoints;
  for (const std::string& source : ReferenceNames(spec)) {  // Each is named after its method.
    const SyntheticJob made = MethodJob(rig, source.substr(0, source.find('-')), R"("steps": 2)", source);
    const Checkpoint start = ShakenStart(rig, made);
    checkpoints.emplace_back(rig.Complete(made, &start));
    references.emplace_back().set_name(source);
    *references.back().mutable_job() = made.job;
  }
  SyntheticJob made = MakeSyntheticJob(spec, rig.base.spec(), {2}, references);
  made.data = {.train = TrainingShard(PromptedExamples(rig.base.spec().vocabulary, name),
                                      made.job.spec().train(), 0, 99),
               .references = std::move(checkpoints)};
  return made;
}

Checkpoint ShakenStart(Rig& rig, const SyntheticJob& made) {
  Checkpoint start = rig.Add(made).Save();
  rig.trainer.Remove(made.job.id());
  const uint64_t key = Mix(1, made.job.id());
  for (size_t i = 0; i < start.first_moments.size(); ++i)
    start.weights[i] += 0.2F * (Uniform(Mix(key, i)) - 0.5F);
  start.job.set_id("shaken");
  return start;
}

}  // namespace graft
