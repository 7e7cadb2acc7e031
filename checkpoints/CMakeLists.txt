graft_library(checkpoints
  SOURCES base_files.cc checkpoint.cc hdf5_file.cc http.cc hub.cc hub_client.cc nf4_tensor.cc
          resumable_file.cc safetensors.cc sparse_values.cc
  PUBLIC graft_proto
  PRIVATE PkgConfig::CURL PkgConfig::HDF5)
