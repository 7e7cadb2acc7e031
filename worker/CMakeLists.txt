graft_library(worker
  SOURCES agent.cc answer.cc background.cc cgroup_limits.cc doctor.cc hardware.cc held_jobs.cc loader.cc mpi_group.cc rounds.cc uploader.cc worker.cc
  PUBLIC graft_evaluation graft_rpc
  PRIVATE graft_cpu graft_cuda PkgConfig::OPENMPI)
