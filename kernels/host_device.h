#pragma once

#include "kernels/device.h"

namespace graft {

// What the devices that compute in the host's memory have in common.
class HostDevice : public Device {
 public:
  explicit HostDevice(Type compute_type) : compute_type_(compute_type) {}

  Type compute_type() const final { return compute_type_; }
  RowLimits row_limits() const override { return kHostRowLimits; }

  Buffer Allocate(size_t bytes) final;
  void Upload(const void* host, size_t bytes, void* to) final;
  void Download(const void* from, size_t bytes, void* host) final;

 private:
  Type compute_type_;
};

}  // namespace graft
