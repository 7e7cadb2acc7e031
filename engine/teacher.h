#pragma once

#include <memory>
#include <optional>

#include "engine/adapter.h"

// What the task distill learns from.
namespace graft {

// A student's chunk as its teacher reads it. Their targets are the same, in the same order.
struct Lesson {
  FrozenModel& model;
  Batch batch;
  const v1::TaskOptions& options;
  float weight;  // Of each target.
};

// The teacher's model: `student`, unless the job names another base. Throws InputError.
ModelSpec TeacherSpec(const v1::Job& job, const ModelSpec& student);

struct TeacherParts {
  std::shared_ptr<FrozenModel> model;  // Null if it is the student's.
  std::optional<Checkpoint> adapter;
};

class Teacher {
 public:
  // On a counting device the adapter's checkpoint may be missing. `job` must outlive it.
  Teacher(Device& device, const v1::Job& job, FrozenModel& student, TeacherParts parts);

  const ModelSpec& spec() const { return model_.spec(); }
  int context() const { return spec().context - FramingOf(adapter(), spec()).virtual_tokens; }
  std::shared_ptr<const Lesson> Teach(std::span<const Example> examples, double weight) const;

 private:
  const Adapter* adapter() const { return adapter_ ? &*adapter_ : nullptr; }

  const v1::TaskOptions& options_;
  std::shared_ptr<FrozenModel> own_model_;
  FrozenModel& model_;
  std::optional<Adapter> adapter_;
};

// The part of a pass that follows one member's lesson. It runs the teacher when it is made.
class LessonInPass {
 public:
  LessonInPass(const Pass& pass, const Batch::Member& member);

  // For the member's targets from `first` on, whose next-token losses and gradient are there already.
  void MatchLogits(int first, const Matrix& logits, const Matrix& losses, const Matrix& gradient) const;
  // For all of them. It adds to the losses and to the gradient.
  void MatchHiddenStates(const Matrix& hidden, const Matrix& losses, const Matrix& gradient) const;

 private:
  const Pass& pass_;
  const Adapter& student_;
  const Lesson& lesson_;
  Tensor hidden_;
};

}  // namespace graft
