#include "datasets/stored_examples.h"

#include <google/protobuf/io/coded_stream.h>

#include "common/text.h"

namespace graft {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr size_t kVarintLimitBytes = 5;

// Writes packed fields of numbers, one after another.
class PackedWriter {
 public:
  explicit PackedWriter(const ByteSink& write) : write_(write), buffer_(kPieceBytes) {}

  void StartField(uint32_t number, size_t bytes) {
    constexpr uint32_t kLengthDelimited = 2;
    Add(number << 3 | kLengthDelimited);
    Add(bytes);
  }

  void Add(uint32_t value) {
    if (used_ + kVarintLimitBytes > buffer_.size()) Flush();
    used_ = CodedOutputStream::WriteVarint32ToArray(value, &buffer_[used_]) - buffer_.data();
  }

  void Flush() { write_(AsBytes(std::span(buffer_).first(std::exchange(used_, 0)))); }

 private:
  const ByteSink& write_;
  std::vector<uint8_t> buffer_;
  size_t used_ = 0;
};

// Reads the numbers of the packed field that starts at `offset`.
class PackedReader {
 public:
  PackedReader(const InputFile& file, size_t offset) : file_(file), piece_offset_(offset) {
    Next();  // The tag.
    const size_t bytes = Next();
    end_ = piece_offset_ + at_ + bytes;
  }

  size_t end() const { return end_; }
  bool AtEnd() const { return piece_offset_ + at_ >= end_; }

  int32_t Next() {
    uint32_t value = 0;
    for (int shift = 0;; shift += 7) {
      if (at_ == piece_.size()) {
        piece_offset_ += std::exchange(at_, 0);
        piece_ = file_.Read(piece_offset_, std::clamp<size_t>(file_.size() - piece_offset_, 1, kPieceBytes));
      }
      const auto byte = static_cast<uint8_t>(piece_[at_++]);
      value |= (byte & 0x7fU) << shift;
      if (byte < 0x80) return static_cast<int32_t>(value);
    }
  }

 private:
  const InputFile& file_;
  std::string piece_;
  size_t piece_offset_, at_ = 0, end_ = 0;
};

}  // namespace

void SerializeExamples(const ExampleSequence& examples, const ByteSink& write) {
  size_t tokens = 0;
  size_t id_bytes = 0;
  size_t end_bytes = 0;
  v1::Examples structure;
  examples([&](const Example& example) {
    AppendStructure(example, structure);
    for (const int32_t id : example.ids) id_bytes += CodedOutputStream::VarintSize32(id);
    tokens += example.length();
    end_bytes += CodedOutputStream::VarintSize32(tokens);
  });
  PackedWriter writer(write);
  writer.StartField(v1::Examples::kIdsFieldNumber, id_bytes);
  examples([&](const Example& example) {
    for (const int32_t id : example.ids) writer.Add(id);
  });
  writer.StartField(v1::Examples::kSupervisedFieldNumber, tokens);
  examples([&](const Example& example) {
    for (const bool flag : example.supervised) writer.Add(flag ? 1 : 0);
  });
  writer.StartField(v1::Examples::kEndsFieldNumber, end_bytes);
  uint32_t end = 0;
  examples([&](const Example& example) { writer.Add(end += example.length()); });
  writer.Flush();
  write(structure.SerializeAsString());
}

v1::Shard ReadOutline(const InputFile& file, int rank, int ranks) {
  v1::Shard outline;
  outline.set_rank(rank);
  outline.set_ranks(ranks);
  PackedReader flags(file, PackedReader(file, 0).end());
  PackedReader ends(file, flags.end());
  for (int at = 0; !ends.AtEnd();) {
    const int end = ends.Next();
    outline.add_lengths(end - at);
    int supervised = 0;
    for (; at < end; ++at) supervised += flags.Next();
    outline.add_supervised_tokens(supervised);
  }
  return outline;
}

// Messages written one after another parse as one, whose lists are theirs joined.
void SerializeShard(const InputFile& file, const v1::Shard& outline, const std::vector<bool>& needed,
                    const ByteSink& write) {
  constexpr int kPartTokens = 1 << 18;
  write(outline.SerializeAsString());
  PackedReader ids(file, 0);
  PackedReader flags(file, ids.end());
  const size_t ends_end = PackedReader(file, flags.end()).end();
  v1::Examples structure;
  structure.ParseFromString(file.Read(ends_end, file.size() - ends_end));
  structure.mutable_ends()->Resize(outline.lengths_size(), 0);
  v1::Shard part;
  for (int index = 0, end = 0; index < outline.lengths_size(); ++index) {
    v1::Examples& examples = *part.mutable_examples();
    for (int i = 0; i < outline.lengths(index); ++i) {
      const int32_t id = ids.Next();
      const bool flag = flags.Next() != 0;
      if (!needed[index]) continue;
      examples.add_ids(id);
      examples.add_supervised(flag);
    }
    if (needed[index]) {
      examples.add_ends(end += outline.lengths(index));
      AppendStructure(ExampleAt(structure, index), examples);
      part.add_indices(index);
    }
    if (examples.ids_size() >= kPartTokens) write(std::exchange(part, {}).SerializeAsString());
  }
  write(part.SerializeAsString());
}

}  // namespace graft
