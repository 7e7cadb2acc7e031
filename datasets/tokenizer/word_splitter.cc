#include "datasets/tokenizer/word_splitter.h"

#include "datasets/tokenizer/stage.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

using Matches = Pattern::Matches;

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// Every ASCII symbol counts as punctuation.
constexpr std::string_view kBertWords = R"([^\s!-/:-@\x5b-`{-~\p{P}]+|\S)";

Pattern ReadSplit(const Json& step) {
  const std::string behavior = step.at("behavior");
  const bool inverted = ValueOr(step, "invert", false);
  const Json& pattern = step.at("pattern");
  if (behavior != "Isolated" && behavior != (inverted ? "Removed" : "MergedWithPrevious"))
    throw InputError("the pre-tokenizer {:.200} is not supported", Dump(step));
  const Matches matches = behavior == "Isolated" ? Matches::kArePieces
                          : inverted             ? Matches::kAreTheOnlyPieces
                                                 : Matches::kEndPieces;
  return pattern.contains("Regex") ? Pattern(pattern["Regex"].get<std::string>(), matches)
                                   : Pattern::Literal(MarkAt(pattern, "String"), matches);
}

}  // namespace

WordSplitter::WordSplitter(const Json& file) {
  ForEachStep(file, "pre_tokenizer", "pretokenizers",
              [&](const std::string& type, const Json& step) { ReadStep(type, step); });
}

void WordSplitter::ReadStep(const std::string& type, const Json& step) {
  if (byte_level_) throw InputError("a pre-tokenizer after ByteLevel is not supported");
  const bool adds_space = type == "Metaspace" || ValueOr(step, "add_prefix_space", false);
  if (adds_space && (!patterns_.empty() || space_ != " "))
    throw InputError("a pre-tokenizer that adds spaces after another is not supported");
  if (type == "ByteLevel") {
    byte_level_ = true;
    if (adds_space) spaces_start_ = spaces_after_tokens_ = true;
    if (ValueOr(step, "use_regex", true)) patterns_.emplace_back(kGpt2Words, Matches::kArePieces);
  } else if (type == "Metaspace") {
    const std::string scheme = ValueOr(step, "add_prefix_space", true)
                                   ? ValueOr<std::string>(step, "prepend_scheme", "always")
                                   : "never";
    space_ = MarkAt(step, "replacement");
    spaces_after_tokens_ = scheme == "always";
    spaces_start_ = spaces_after_tokens_ || scheme == "first";
    if (!spaces_start_ && scheme != "never")
      throw InputError("the prepend_scheme {:.80} is not supported", scheme);
    if (ValueOr(step, "split", true)) patterns_.push_back(Pattern::Literal(space_, Matches::kStartPieces));
  } else if (type == "BertPreTokenizer") {
    patterns_.emplace_back(kBertWords, Matches::kAreTheOnlyPieces);
  } else if (type == "Digits") {
    patterns_.emplace_back(ValueOr(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)",
                           Matches::kArePieces);
  } else if (type == "Split") {
    patterns_.push_back(ReadSplit(step));
  } else {
    throw InputError("the pre-tokenizer {:.80} is not supported", type);
  }
}

std::vector<std::string_view> WordSplitter::Split(std::string& text, Follows follows) const {
  if (text.empty()) return {};
  if (space_ != " ") text = Replaced(text, " ", space_);
  const bool wants_space =
      follows == Follows::kNothing ? spaces_start_ : follows == Follows::kAddedToken && spaces_after_tokens_;
  if (wants_space && !text.starts_with(space_)) text.insert(0, space_);
  std::vector<std::string_view> words = {text};
  for (const Pattern& pattern : patterns_) {
    std::vector<std::string_view> finer;
    finer.reserve(std::min<size_t>(text.size(), 1024));
    for (const std::string_view word : words) pattern.Split(word, finer);
    words = std::move(finer);
  }
  return words;
}

}  // namespace graft
