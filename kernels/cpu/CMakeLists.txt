# Each of these includes itself once for every instruction set.
set(vector_sources activation.cc affine.cc attention.cc choose.cc decode.cc elementwise.cc gate.cc loss.cc norm.cc one_row.cc
                   optimizer.cc panels.cc)
set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

graft_library(cpu
  SOURCES cpu_device.cc frozen_product.cc onednn.cc processor.cc products.cc threads.cc ${vector_sources}
  PUBLIC graft_kernels
  PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX PkgConfig::HIGHWAY)

# AVX-512 with and without bf16, AVX2 and the baseline are enough. SVE's vectors have no size, so they cannot be kept in arrays.
target_compile_definitions(graft_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)" HWY_BROKEN_EMU128=0
  HWY_WANT_AVX3_DL)
