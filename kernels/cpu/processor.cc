#include "kernels/cpu/processor.h"

#include <dnnl.h>
#include <hwy/targets.h>

#include <mutex>

namespace graft::cpu {
namespace {

bool Has(dnnl_cpu_isa_t instructions) {
  return (dnnl_get_effective_cpu_isa() & instructions) == instructions;
}

int64_t BestTarget() {
  ChooseInstructions();
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return targets & -targets;  // The better, the lower its bit.
}

}  // namespace

void ChooseInstructions() {
  static std::once_flag chosen;
  std::call_once(chosen, [] {
    if (!HWY_ARCH_X86 || HasBFloat16Products()) return;
    const int64_t first_allowed = Has(dnnl_cpu_isa_avx512_core) ? HWY_AVX3
                                  : Has(dnnl_cpu_isa_avx2)      ? HWY_AVX2
                                                                : 2 * HWY_AVX2;
    hwy::DisableTargets(first_allowed - 1);
  });
}

std::string VectorInstructions() { return hwy::TargetName(BestTarget()); }

bool HasBFloat16Products() { return Has(dnnl_cpu_isa_avx512_core_bf16); }

bool MultipliesInPanels(Type type) {
  static const bool better =
      !HasBFloat16Products() || (BestTarget() < HWY_AVX3 && !Has(dnnl_cpu_isa_avx512_core_amx));
  return type == Type::kBFloat16 && better;
}

}  // namespace graft::cpu
