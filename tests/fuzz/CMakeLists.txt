graft_suite(fuzz_suite mutation_test.cc targets.cc)
target_compile_definitions(fuzz_suite PRIVATE GRAFT_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
target_link_libraries(fuzz_suite PUBLIC graft_job_file)
target_link_libraries(graft_tests PRIVATE fuzz_suite)

# scripts/fuzz builds it.
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(graft_fuzzer fuzzer.cc targets.cc)
  target_link_libraries(graft_fuzzer PRIVATE graft_job_file -fsanitize=fuzzer)
  graft_configure(graft_fuzzer)
endif()
