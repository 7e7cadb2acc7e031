#pragma once

#include "kernels/device.h"

namespace graft {

// Has no memory and computes nothing. Running the real code on it tells how much memory that code needs.
class CountingDevice final : public Device {
 public:
  CountingDevice(Type compute_type, RowLimits row_limits)
      : compute_type_(compute_type), row_limits_(row_limits) {}

  std::string name() const override { return "counting"; }
  Type compute_type() const override { return compute_type_; }
  RowLimits row_limits() const override { return row_limits_; }

  // The address is not null, and must never be read.
  Buffer Allocate(size_t bytes) override {
    allocated_bytes_ += bytes;
    return {Buffer(), &nowhere_};
  }
  void Upload(const void*, size_t, void*) override {}
  void Download(const void*, size_t, void*) override {}
  void Run(const ops::Op&) override {}

  // All that was ever asked for.
  size_t allocated_bytes() const { return allocated_bytes_; }

 private:
  Type compute_type_;
  RowLimits row_limits_;
  size_t allocated_bytes_ = 0;
  std::byte nowhere_{};
};

}  // namespace graft
