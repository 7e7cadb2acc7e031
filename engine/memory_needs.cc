#include "engine/memory_needs.h"

#include <algorithm>

#include "engine/generate.h"
#include "engine/optimizer.h"
#include "engine/tasks/task.h"
#include "engine/teacher.h"
#include "kernels/counting_device.h"

namespace graft {
namespace {

std::shared_ptr<FrozenModel> CountTeacherModel(CountingDevice& counter, const v1::Job& job,
                                               const ModelSpec& model) {
  if (!job.teacher().has_base()) return nullptr;
  return std::make_shared<FrozenModel>(counter, TeacherSpec(job, model), job.teacher().base().quantization(),
                                       nullptr);
}

// The least in which one sequence of so many rows can be trained.
size_t PassBytes(CountingDevice& counter, FrozenModel& model, const v1::Job& job, const Adapter* adapter,
                 int64_t rows) {
  v1::Examples largest;
  Append(std::vector<int32_t>(rows + 1), 0, largest);
  if (adapter != nullptr && adapter->spec().head.tokens != nullptr)
    largest.set_ids(0, kStartToken);  // Its gradient passes every layer.
  const Example example = ExampleAt(largest, 0);
  Chunk chunk(FramingOf(adapter, model.spec()));
  chunk.AddExample(example, 0, 1, 0);
  std::optional<Teacher> teacher;
  if (job.has_teacher()) {
    teacher.emplace(counter, job, model, TeacherParts{CountTeacherModel(counter, job, model.spec())});
    chunk.lesson = teacher->Teach(std::span(&example, 1), 1);
  }
  Batch batch;
  batch.Add(adapter, chunk);
  // A real chunk's tensors may leave other gaps in the arena than this one's.
  return Executor(counter, model).LeastTrainingBytes(batch) * 9 / 8;
}

}  // namespace

size_t JobStateBytes(const v1::Job& job, const ModelSpec& model, Type compute_type, bool paged) {
  CountingDevice counter(compute_type, {});
  const Adapter adapter(counter, AdapterSpec::Of(job, model), Adapter::Use::kTraining);
  const Optimizer optimizer(counter, adapter);
  if (MakeTask(job, model)->needs_reference()) {
    const Adapter beneath(counter, AdapterSpec::Beneath(job, model), Adapter::Use::kInference);
  }
  CountTeacherModel(counter, job, model);
  if (job.teacher().has_adapter()) {
    const Adapter teacher(counter, AdapterSpec::Of(job.teacher().adapter().job(), TeacherSpec(job, model)),
                          Adapter::Use::kInference);
  }
  return counter.allocated_bytes() - (paged ? Optimizer::PageableBytes(adapter.spec()) : 0);
}

QueryBytes CountQueryBytes(const v1::Job& job, const ModelSpec& model, Type compute_type, RowLimits limits) {
  constexpr int kLongestPrompt = 8192;
  CountingDevice counter(compute_type, limits);
  for (const v1::Reference& reference : job.references()) {
    const Adapter adapter(counter, AdapterSpec::Of(reference.job(), model), Adapter::Use::kInference);
  }
  const size_t adapter_bytes = counter.allocated_bytes();
  FrozenModel frozen(counter, model, job.base().quantization(), nullptr);
  const size_t pass_bytes = PassBytes(counter, frozen, job, nullptr,
                                      std::max(limits.pass, std::min(model.context, kLongestPrompt)));
  return {adapter_bytes, 2 * std::max(pass_bytes, CacheBytesWanted(model, compute_type))};
}

v1::MemoryNeeds CountMemoryNeeds(const v1::Job& job, const ModelSpec& model, v1::DeviceClass device_class,
                                 int longest_example, int64_t batch_rows) {
  const Type compute_type = device_class == v1::DEVICE_CLASS_CPU_FLOAT32 ? Type::kFloat32 : Type::kBFloat16;
  const RowLimits limits = device_class == v1::DEVICE_CLASS_CUDA ? kCudaRowLimits : kHostRowLimits;
  CountingDevice counter(compute_type, limits);
  FrozenModel frozen(counter, model, job.base().quantization(), nullptr);
  v1::MemoryNeeds needs;
  needs.set_base_bytes(frozen.bytes());
  if (job.has_query()) {
    needs.set_state_bytes(CountQueryBytes(job, model, compute_type, limits).all());
    return needs;
  }
  const Adapter adapter(counter, AdapterSpec::Of(job, model), Adapter::Use::kTraining);
  const auto rows = std::min<int64_t>(
      batch_rows + int64_t{adapter.spec().framing.added_rows()} * job.spec().train().batch_size(),
      std::max(limits.chunk, longest_example + limits.chunk / 4));
  // On a CPU paging would free nothing.
  needs.set_state_bytes(JobStateBytes(job, model, compute_type, device_class == v1::DEVICE_CLASS_CUDA));
  needs.set_pass_bytes(PassBytes(counter, frozen, job, &adapter, rows));
  return needs;
}

}  // namespace graft
