find_package(GTest REQUIRED)

# Object files rather than an archive, from which the linker would drop the tests.
function(graft_suite name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC graft_engine GTest::gmock)
  target_compile_definitions(${name} PRIVATE GRAFT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(${name} PRIVATE -O1)
  graft_configure(${name})
endfunction()

graft_suite(test_rig engine/method_jobs.cc engine/rig.cc)

# What every device must pass. A program that links it says which devices those are.
graft_suite(device_suite
  kernels/op_bench.cc kernels/ops_test.cc engine/agreement_test.cc engine/method_devices_test.cc
  engine/task_devices_test.cc engine/training_test.cc)

graft_suite(host_suite
  checkpoints/checkpoint_test.cc common/ranking_test.cc
  coordinator/cluster_test.cc coordinator/simulation_test.cc coordinator/sweeps_test.cc
  datasets/prepare_test.cc datasets/records_test.cc datasets/tokenizer_test.cc
  engine/trainer_test.cc kernels/quantization_test.cc
  worker/cgroup_limits_test.cc worker/rounds_test.cc)
target_link_libraries(host_suite PUBLIC graft_coordinator graft_worker)

add_executable(graft_tests cpu_devices.cc)
target_link_libraries(graft_tests PRIVATE test_rig device_suite host_suite graft_cpu GTest::gmock_main)
graft_configure(graft_tests)

# graft_test(NAME PROGRAM FILTER [PROPERTIES...]). Threads must not spin, since tests run side by side.
function(graft_test name program filter)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT OMP_WAIT_POLICY=passive ${ARGN})
endfunction()

graft_test(host graft_tests "-*/Cpu*")
graft_test(cpu graft_tests "*/Cpu*")
graft_test(cpu-avx2 graft_tests "*/CpuFloat32:Ops*/CpuBFloat16" ENVIRONMENT_MODIFICATION ONEDNN_MAX_CPU_ISA=set:AVX2)
graft_test(cpu-baseline graft_tests "Ops*/Cpu*" ENVIRONMENT_MODIFICATION ONEDNN_MAX_CPU_ISA=set:SSE41)

graft_suite(method_suite engine/every_method_test.cc engine/every_task_test.cc engine/methods_test.cc)
add_executable(graft_method_tests $<TARGET_OBJECTS:method_suite>)
target_link_libraries(graft_method_tests PRIVATE test_rig graft_cpu GTest::gmock_main)
graft_test(methods graft_method_tests "*")

graft_suite(failing_disk_suite coordinator/failing_disk_test.cc)
target_link_libraries(failing_disk_suite PUBLIC graft_coordinator)
target_compile_options(failing_disk_suite PRIVATE -U_FORTIFY_SOURCE)  # It would define open() itself.
add_executable(graft_failing_disk_tests $<TARGET_OBJECTS:failing_disk_suite>)
target_link_libraries(graft_failing_disk_tests PRIVATE graft_coordinator GTest::gmock_main)
graft_test(failing-disk graft_failing_disk_tests "*")

add_subdirectory(cuda)
add_subdirectory(fuzz)
