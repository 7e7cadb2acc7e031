#include "datasets/spool.h"

#include <cmath>
#include <cstring>

#include "common/text.h"

namespace graft {
namespace {

constexpr size_t kSpoolBufferBytes = 256 << 10;

// Each example is this, its ids, its branches, its flags, and padding that aligns the next one's ids.
struct SpooledHeader {
  Origin origin;
  uint32_t length, branches;
  float label;  // NaN for none.

  size_t padding() const { return -length % sizeof(int32_t); }
};

}  // namespace

void ExampleSpool::Append(const Example& example, Origin origin) {
  const SpooledHeader header{origin, static_cast<uint32_t>(example.length()),
                             static_cast<uint32_t>(example.branches.size()), example.label.value_or(NAN)};
  unwritten_.append(AsBytes(std::span(&header, 1)))
      .append(AsBytes(example.ids))
      .append(AsBytes(example.branches));
  unwritten_.append(AsBytes(example.supervised)).append(header.padding(), '\0');
  ++count_;
  longest_ = std::max(longest_, example.longest_sequence());
  if (unwritten_.size() >= kSpoolBufferBytes) file_.Append(std::exchange(unwritten_, {}));
}

void ExampleSpool::Flush() { file_.Append(std::exchange(unwritten_, {})); }

const char* ExampleSpool::Reader::Take(size_t bytes) {
  if (offset_ < buffer_offset_ || offset_ + bytes > buffer_offset_ + buffer_.size()) {
    buffer_offset_ = offset_;
    buffer_.resize(std::min(std::max(bytes, kSpoolBufferBytes), file_.size() - offset_));
    file_.Read(offset_, buffer_);
  }
  return &buffer_[std::exchange(offset_, (offset_ + bytes) % file_.size()) - buffer_offset_];
}

Example ExampleSpool::Reader::Next() {
  SpooledHeader header{};
  std::memcpy(&header, Take(sizeof header), sizeof header);
  origin_ = header.origin;
  const size_t number_bytes = (size_t{header.length} + header.branches) * sizeof(int32_t);
  const char* body = Take(number_bytes + header.length + header.padding());
  const auto* numbers = reinterpret_cast<const int32_t*>(body);
  return {{numbers, header.length},
          {reinterpret_cast<const bool*>(body + number_bytes), header.length},
          {numbers + header.length, header.branches},
          std::isnan(header.label) ? std::nullopt : std::optional(header.label)};
}

}  // namespace graft
