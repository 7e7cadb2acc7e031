#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace graft {

// A matrix of an adapter, and where it lies in a job's flat buffers.
struct Parameter {
  std::string name;
  int rows = 0;
  int columns = 0;
  int64_t offset = 0;
  bool trained = true;  // These come first, and they alone have gradients and moments.
  bool sparse = false;  // Worth storing without its zeros.

  int64_t size() const { return int64_t{rows} * columns; }

  template <typename Flat>
  auto In(Flat& flat) const {
    return std::span(flat).subspan(offset, size());
  }
};

}  // namespace graft
