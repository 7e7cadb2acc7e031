#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "datasets/data_file.h"
#include "datasets/tokenizer/tokenizer.h"

// Running text, which has no records.
namespace graft {

// Calls `visit` with stretches of the file that, tokenized one by one, give the ids of the whole. A blank
// file has none. Throws InputError.
void ReadStretches(const DataFile& file, Tokenizer& tokenizer, const std::function<void(std::string)>& visit);

// Cuts a text's ids, as Tokenizer::Encode starts them, into blocks of at most `length`. If the tokenizer
// closes its sequences, each block gets its own start and closing token.
class BlockCutter {
 public:
  using Visit = std::function<void(std::span<const int32_t> block)>;

  // Throws InputError if a block would have no room for text.
  BlockCutter(const Tokenizer& tokenizer, int length, Visit visit);

  void Add(std::span<const int32_t> ids);
  // Gives what is left, unless there is nothing in it to predict.
  void EndBlock();

 private:
  std::span<const int32_t> opening_;
  std::vector<int32_t> closing_, block_;
  size_t length_;
  Visit visit_;
};

}  // namespace graft
