# The Device interface: all that the engine may use.
graft_library(kernels
  SOURCES frozen_matrix.cc host_device.cc parallel_tasks.cc profiling_device.cc reference/attention.cc reference/reference_device.cc
  PUBLIC graft_common
  PRIVATE OpenMP::OpenMP_CXX)

add_subdirectory(cpu)
add_subdirectory(cuda)
