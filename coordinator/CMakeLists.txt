# The state machine, which has no clock, socket or file.
graft_library(coordinator_core
  SOURCES core/cluster.cc core/group.cc core/job_queue.cc core/job_table.cc core/scheduler.cc core/sweeps.cc
  PUBLIC graft_proto graft_services)

set_source_files_properties(dashboard.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # For the library's macros.
graft_library(coordinator
  SOURCES address.cc admin_service.cc artifacts.cc certificate.cc coordinator.cc dashboard.cc database.cc desk.cc
          intake.cc job_errors.cc jobs_service.cc monitoring.cc planner.cc recovery.cc selection.cc sources.cc serving.cc state.cc teachers.cc
          tokens.cc workers_service.cc
  PUBLIC graft_coordinator_core graft_job_file graft_reports graft_rpc
  PRIVATE ${GRPC_REFLECTION_LIBRARY} ${SQLITECPP_LIBRARY} OpenSSL::SSL PkgConfig::HTTPLIB PkgConfig::PROMETHEUS
          PkgConfig::SQLITE)
