add_executable(graft_scale scale.cc)
target_link_libraries(graft_scale PRIVATE graft_client)
target_compile_options(graft_scale PRIVATE -O1)
graft_configure(graft_scale)
