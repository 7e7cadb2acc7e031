#pragma once

#include "datasets/data_file.h"

namespace graft {

// A data file whose bytes come `piece_bytes` at a time.
inline DataFile InPieces(const std::string& name, const std::string& bytes, size_t piece_bytes) {
  return {name, [=] {
            return [bytes, piece_bytes, at = size_t{0}]() mutable {
              return bytes.substr(std::exchange(at, std::min(at + piece_bytes, bytes.size())), piece_bytes);
            };
          }};
}

}  // namespace graft
