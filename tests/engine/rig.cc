#include "tests/engine/rig.h"

#include "proto/json.h"
#include "tests/support.h"

namespace graft {

Rig::Rig(Device& inner, const std::string& family, const std::string& quantization, int chunk_rows,
         size_t memory_bytes)
    : device(inner, chunk_rows),
      base(Fixture(family)),
      model(device, base.spec(), quantization, base.reader()),
      trainer(device, model, memory_bytes) {}

SyntheticJob Rig::MakeJob(const std::string& json, const std::vector<int>& lengths) const {
  v1::JobSpec spec;
  FromJsonText(json, spec);
  return MakeSyntheticJob(spec, base.spec(), lengths);
}

void Rig::Train(const TrainingJob& job, int steps) {
  while (job.active() && job.progress().step() < steps) trainer.RunPass();
}

Checkpoint Rig::Complete(const SyntheticJob& made, const Checkpoint* start) {
  const TrainingJob& job = Add(made, start);
  Train(job);
  EXPECT_TRUE(job.finished()) << job.failure().value_or("");
  Checkpoint result = job.Save();
  trainer.Remove(made.job.id());
  return result;
}

}  // namespace graft
