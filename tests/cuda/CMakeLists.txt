find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_executable(graft_emulated_tests emulated_devices.cc emulator.cc fibers.cc primitives.cc)
target_link_libraries(graft_emulated_tests PRIVATE test_rig device_suite graft_cuda_host Boost::context GTest::gtest_main)
target_compile_options(graft_emulated_tests PRIVATE -fno-strict-aliasing)
graft_configure(graft_emulated_tests)

# That neighbours change no bit is promised on CPUs only: a GPU's sums are split by the size of the whole pass.
graft_test(emulated-forward graft_emulated_tests "*/Forward:Queueing.*-Isolation.*" LABELS cuda-emulated COST 100)  # The longest starts first.
graft_test(emulated-backward graft_emulated_tests "Ops*/Backward" LABELS cuda-emulated)
graft_test(emulated-backward-slow graft_emulated_tests "*/Backward-Ops*:Isolation.Neighbours*" LABELS cuda-emulated-slow)
graft_test(emulated-hopper-slow graft_emulated_tests "Training.*/HopperForward:Agreement*/HopperForward" LABELS cuda-emulated-slow)
graft_test(emulated-hopper graft_emulated_tests "Ops.Attention*/Hopper*:Ops.FrozenProduct*/Hopper*" LABELS cuda-emulated)

add_executable(graft_cuda_tests real_devices.cc)
target_link_libraries(graft_cuda_tests PRIVATE test_rig device_suite graft_cuda)
target_compile_definitions(graft_cuda_tests PRIVATE GRAFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
graft_configure(graft_cuda_tests)
graft_test(cuda graft_cuda_tests "-Isolation.Neighbours*" LABELS cuda SKIP_RETURN_CODE 77)

add_test(NAME every-barrier-is-tested COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/skip_each_barrier $<TARGET_FILE:graft_emulated_tests>)
set_tests_properties(every-barrier-is-tested PROPERTIES LABELS cuda-emulated)
