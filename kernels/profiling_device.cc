#include "kernels/profiling_device.h"

#include "common/clock.h"

namespace graft {
namespace {

double OperationsOf(const auto&) { return 0; }

double OperationsOf(const ops::Products& op) {
  double sum = 0;
  for (const ops::Product& product : op.products)
    sum += 2.0 * product.c.rows * product.c.columns * product.depth();
  return sum;
}

double OperationsOf(const ops::FrozenProduct& op) {
  return 2.0 * op.x.rows * op.weight.rows * op.weight.columns + OperationsOf(ops::Products{op.additions});
}

// For whole causal sequences.
double OperationsOf(const ops::Attention& op) {
  double pairs = 0;
  for (const ops::Segment& segment : op.segments) pairs += 0.5 * segment.queries.count * segment.keys.count;
  return 4 * pairs * op.shape.query_width();
}

double OperationsOf(const ops::AttentionBackward& op) { return 2.5 * OperationsOf(op.forward); }

}  // namespace

void ProfilingDevice::Run(const ops::Op& op) {
  if (!enabled) {
    ForwardingDevice::Run(op);
    return;
  }
  Wait();
  const double start = SteadySeconds();
  ForwardingDevice::Run(op);
  Wait();
  Cost& cost = costs[ops::NameOf(op)];
  cost.seconds += SteadySeconds() - start;
  cost.operations += std::visit([](const auto& chosen) { return OperationsOf(chosen); }, op);
}

}  // namespace graft
