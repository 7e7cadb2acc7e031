#include "datasets/plain_text.h"

#include "common/error.h"
#include "datasets/text_reader.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr size_t kStretchBytes = 128 << 10;
constexpr size_t kSurroundingBytes = 256;

// Whether the text around `place` has the same ids when it is cut there. Tokenizers differ too much for a
// rule.
bool CutsCleanly(std::string_view text, size_t place, Tokenizer& tokenizer) {
  size_t begin = place - kSurroundingBytes;
  size_t end = place + kSurroundingBytes;
  while (!StartsCharacter(text[begin])) ++begin;
  while (!StartsCharacter(text[end])) --end;
  std::vector<int32_t> whole;
  std::vector<int32_t> cut;
  tokenizer.Continue(text.substr(begin, end - begin), whole);
  tokenizer.Continue(text.substr(begin, place - begin), cut);
  tokenizer.Continue(text.substr(place, end - place), cut);
  return whole == cut;
}

// A clean cut at an edge of white space, from `from` on. 0 if the first few are not.
size_t FindCut(std::string_view text, size_t from, Tokenizer& tokenizer) {
  const auto is_space = [&](size_t at) { return text[at] == ' ' || text[at] == '\n' || text[at] == '\t'; };
  int tries_left = 32;
  for (size_t place = from; place + kSurroundingBytes < text.size() && tries_left > 0; ++place) {
    if (is_space(place - 1) == is_space(place)) continue;
    if (CutsCleanly(text, place, tokenizer)) return place;
    --tries_left;
  }
  return 0;
}

}  // namespace

void ReadStretches(const DataFile& file, Tokenizer& tokenizer,
                   const std::function<void(std::string)>& visit) {
  std::string text;
  bool first = true;
  for (TextReader reader(file); !reader.AtEnd();) {
    const size_t searched = std::max(text.size(), kStretchBytes + kSurroundingBytes) - kSurroundingBytes;
    text += reader.Ahead();
    reader.Skip(reader.Ahead().size());
    if (const size_t place = FindCut(text, searched, tokenizer); place > 0) {
      visit(text.substr(0, place));
      text.erase(0, place);
      first = false;
    }
    if (text.size() > kRecordLimitBytes) {
      throw InputError("{}:{}: the text goes on for more than {} with no break between words", file.name,
                       reader.line(), ByteSize(kRecordLimitBytes));
    }
  }
  if (!first || !Trim(text).empty()) visit(std::move(text));
}

BlockCutter::BlockCutter(const Tokenizer& tokenizer, int length, Visit visit)
    : length_(length), visit_(std::move(visit)) {
  if (!tokenizer.closes_sequences()) return;
  opening_ = tokenizer.start_tokens();
  closing_ = {tokenizer.end_token()};
  if (length_ <= opening_.size() + closing_.size())
    throw InputError("data.max_length leaves no room for text between the start and the closing token");
}

void BlockCutter::Add(std::span<const int32_t> ids) {
  for (const int32_t id : ids) {
    block_.push_back(id);
    if (block_.size() + closing_.size() == length_) EndBlock();
  }
}

void BlockCutter::EndBlock() {
  const bool has_text = block_.size() > opening_.size();
  block_.append_range(closing_);
  if (has_text && block_.size() > 1) visit_(block_);
  block_.assign_range(opening_);
}

}  // namespace graft
