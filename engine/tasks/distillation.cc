// Distillation (Hinton et al., 2015). The pass adds the teacher's part to each target's loss: see teacher.h.

#include "engine/tasks/next_token.h"

namespace graft {
namespace {

class DistillationTask final : public NextTokenTask {
 public:
  explicit DistillationTask(const v1::JobSpec& spec)
      : NextTokenTask(spec), lm_weight_(static_cast<float>(spec.task_options().lm_weight())) {}

  void Add(const Example& example, uint64_t key, const RoundSize& round, Chunk& chunk) const override {
    const int first = chunk.target_count();
    NextTokenTask::Add(example, key, round, chunk);
    for (ops::Target& target : std::span(chunk.targets).subspan(first)) target.weight *= lm_weight_;
  }

 private:
  float lm_weight_;
};

}  // namespace

std::unique_ptr<Task> MakeDistillationTask(const v1::JobSpec& spec) {
  return std::make_unique<DistillationTask>(spec);
}

}  // namespace graft
