graft_library(job_file
  SOURCES job_keys.cc key_advice.cc parse.cc sweep.cc yaml_message.cc
  PUBLIC graft_engine
  PRIVATE yaml-cpp)
