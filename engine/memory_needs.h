#pragma once

#include "engine/models/model_spec.h"
#include "graft/v1/cluster.pb.h"
#include "kernels/device.h"

// How much device memory things take, found by running the real code on a counting device.
namespace graft {

// The weights, the gradients and, unless it is `paged` to the host, the optimizer's state.
size_t JobStateBytes(const v1::Job& job, const ModelSpec& model, Type compute_type, bool paged = false);

// A query has passes of its own, between those of the jobs that train.
struct QueryBytes {
  size_t adapters, working;

  size_t all() const { return adapters + working; }
};
QueryBytes CountQueryBytes(const v1::Job& job, const ModelSpec& model, Type compute_type, RowLimits limits);

// `batch_rows` bounds the tokens of one update, and `longest_example` those of one example.
v1::MemoryNeeds CountMemoryNeeds(const v1::Job& job, const ModelSpec& model, v1::DeviceClass device_class,
                                 int longest_example, int64_t batch_rows);

}  // namespace graft
