#pragma once

#include <string>
#include <string_view>

#include "common/text.h"
#include "datasets/data_file.h"

namespace graft {

// The most text that is held at once: one record, or one stretch of plain text that cannot be cut.
inline constexpr size_t kRecordLimitBytes = 32'000'000;

// Goes through a file's decoded text, holding one piece at a time. Everything throws InputError.
class TextReader {
 public:
  explicit TextReader(const DataFile& file) : source_(file.open()), decoder_(file.name) {}

  size_t line() const { return line_; }

  // Some whole characters of the text ahead, valid until the next call. Empty only at the end.
  std::string_view Ahead() {
    while (at_ == piece_.size() && !ended_) Refill();
    return std::string_view(piece_).substr(at_);
  }
  bool AtEnd() { return Ahead().empty(); }

  // Passes `count` bytes of Ahead().
  void Skip(size_t count);
  // Passes `letter` if it is next.
  bool Accept(char letter);
  void SkipAll(std::string_view letters);

  // Moves text to `taken` until `find`, which is shown each stretch once, returns a place in one instead of
  // npos, or until the end. Returns false, having given up, if `taken` grows past kRecordLimitBytes.
  template <typename Find>
  bool TakeUntil(Find find, std::string& taken) {
    for (size_t place = std::string::npos; place == std::string::npos && !AtEnd();) {
      place = find(Ahead());
      const std::string_view stretch = Ahead().substr(0, place);
      taken += stretch;
      Skip(stretch.size());
      if (taken.size() > kRecordLimitBytes) return false;
    }
    return true;
  }

 private:
  void Refill();

  DataFile::Source source_;
  TextDecoder decoder_;
  std::string piece_;
  size_t at_ = 0;
  size_t line_ = 1;
  bool ended_ = false;
};

// Shows each line that is not blank, with its number.
void ForEachLine(const DataFile& file, const std::function<void(const std::string&, size_t)>& visit);

}  // namespace graft
