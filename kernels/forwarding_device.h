#pragma once

#include "kernels/device.h"

namespace graft {

// Passes every call on to another device. Derive from it to watch some of the calls.
class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(Device& inner) : inner_(inner) {}

  std::string name() const override { return inner_.name(); }
  Type compute_type() const override { return inner_.compute_type(); }
  RowLimits row_limits() const override { return inner_.row_limits(); }
  Buffer Allocate(size_t bytes) override { return inner_.Allocate(bytes); }
  Buffer AllocateOnHost(size_t bytes) override { return inner_.AllocateOnHost(bytes); }
  void Upload(const void* host, size_t bytes, void* to) override { inner_.Upload(host, bytes, to); }
  void Download(const void* from, size_t bytes, void* host) override { inner_.Download(from, bytes, host); }
  void Run(const ops::Op& op) override { inner_.Run(op); }

 private:
  Device& inner_;
};

}  // namespace graft
