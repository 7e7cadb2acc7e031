graft_library(client
  SOURCES adapter_file.cc bases.cc client.cc data_report.cc job_file.cc local_workers.cc progress.cc results.cc
          staging_directory.cc summary.cc table.cc
  PUBLIC graft_coordinator graft_rpc)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cc)
add_executable(graft main.cc asker.cc command.cc ${commands})
target_link_libraries(graft PRIVATE graft_client graft_worker CLI11::CLI11)
target_compile_definitions(graft PRIVATE GRAFT_VERSION="${PROJECT_VERSION}")
target_compile_options(graft PRIVATE -O1)  # Nothing here is hot, and CLI11 is slow to optimize.
graft_configure(graft)
graft_embed(graft kBashCompletion=completion/graft.bash kZshCompletion=completion/graft.zsh kFishCompletion=completion/graft.fish)
