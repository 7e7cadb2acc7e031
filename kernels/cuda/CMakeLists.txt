# CudaDevice's host side, which needs no toolkit. Whoever links it supplies the kernels: nvidia/, or the emulator.
# The two refer to each other, which an archive's link order cannot express.
add_library(graft_cuda_host OBJECT attention_plan.cc cuda_device.cc hopper/fused_gemm_plan.cc)
target_link_libraries(graft_cuda_host PUBLIC graft_kernels)
graft_configure(graft_cuda_host)

if(NOT GRAFT_CUDA)
  graft_library(cuda SOURCES no_gpus.cc PUBLIC graft_kernels)
  return()
endif()

graft_library(cuda
  SOURCES nvidia/all_reduce.cc nvidia/blas.cc nvidia/gpus.cc nvidia/kernels.cu nvidia/nvidia_runtime.cc
  PUBLIC graft_kernels
  PRIVATE graft_cuda_host CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_definitions(graft_cuda PRIVATE GRAFT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

# Kernels call the constexpr functions of Matrix and the ops. ptxas warns of any register that it spills.
# fmt 9 does not compile under nvcc unless it is told that constexpr works.
target_compile_options(graft_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-DFMT_USE_CONSTEXPR=1;--expt-relaxed-constexpr;-lineinfo;-Xptxas=--warn-on-spills>")
