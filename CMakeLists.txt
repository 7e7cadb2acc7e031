cmake_minimum_required(VERSION 4.4)
project(graft VERSION 0.1.0 LANGUAGES C CXX)

# Clang builds the fuzzer, on GCC's library.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "graft needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Set CC and CXX to a newer one, and remove the build folder.")
endif()

option(GRAFT_CUDA "Build the CUDA back end if the toolkit is found" ON)
option(GRAFT_TESTS "Build the tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Debian's Abseil includes <ciso646>, which has a #warning.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-cpp>)

include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# One library a folder. Each may use only the folders that it links.
foreach(folder common proto kernels checkpoints datasets engine evaluation job_file rpc reports coordinator worker cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/Packages.cmake)

if(GRAFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
