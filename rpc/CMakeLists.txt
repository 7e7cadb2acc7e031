graft_library(rpc SOURCES connection.cc connection_file.cc PUBLIC graft_proto graft_services)
