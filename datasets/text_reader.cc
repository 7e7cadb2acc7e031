#include "datasets/text_reader.h"

#include <algorithm>

namespace graft {

void TextReader::Refill() {
  std::string bytes = source_();
  ended_ = bytes.empty();
  piece_ = decoder_.Decode(std::move(bytes), ended_);
  at_ = 0;
}

void TextReader::Skip(size_t count) {
  line_ += std::ranges::count(std::string_view(piece_).substr(at_, count), '\n');
  at_ += count;
}

bool TextReader::Accept(char letter) {
  if (!Ahead().starts_with(letter)) return false;
  Skip(1);
  return true;
}

void TextReader::SkipAll(std::string_view letters) {
  while (!AtEnd() && letters.contains(Ahead()[0]))
    Skip(std::min(Ahead().find_first_not_of(letters), Ahead().size()));
}

void ForEachLine(const DataFile& file, const std::function<void(const std::string&, size_t)>& visit) {
  for (TextReader reader(file); !reader.AtEnd(); reader.Accept('\n')) {
    std::string line;
    if (!reader.TakeUntil([](std::string_view text) { return text.find('\n'); }, line))
      throw InputError("{}:{}: this line is longer than {}", file.name, reader.line(),
                       ByteSize(kRecordLimitBytes));
    if (!Trim(line).empty()) visit(line, reader.line());
  }
}

}  // namespace graft
