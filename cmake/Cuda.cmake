# Turns the CUDA language on if a toolkit of version 12 or later is installed. No GPU is needed to build.
if(GRAFT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT GRAFT_CUDA OR NOT CUDAToolkit_FOUND)
  set(GRAFT_CUDA OFF)
  return()
endif()

if(NOT DEFINED ENV{CUDACXX})
  set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
endif()

# A toolkit refuses any GCC that is newer than itself, and a cluster's driver may rule out a newer toolkit.
# So the one file that nvcc compiles gets the newest GCC that it accepts, and stays in C++20.
function(graft_nvcc_accepts accepted compiler)
  execute_process(COMMAND $ENV{CUDACXX} -ccbin ${compiler} -E -x cu /dev/null RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(CMAKE_CUDA_HOST_COMPILER NAMES $ENV{CUDAHOSTCXX} ${CMAKE_CXX_COMPILER} g++-15 g++-14 g++-13 g++-12
             VALIDATOR graft_nvcc_accepts)
if(NOT CMAKE_CUDA_HOST_COMPILER)
  message(FATAL_ERROR "$ENV{CUDACXX} accepts none of the installed versions of GCC. Install one that it supports and "
                      "name it in CUDAHOSTCXX, or build for CPUs alone with -DGRAFT_CUDA=OFF.")
endif()
set(CMAKE_CUDA_STANDARD 20)

# Ampere, and Hopper with its own instructions. Later GPUs compile Ampere's PTX when graft first runs on them.
set(CMAKE_CUDA_ARCHITECTURES 80 90a-real CACHE STRING "The GPU architectures to compile for")
enable_language(CUDA)
# These would put the older GCC's libstdc++ ahead of ours.
set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
