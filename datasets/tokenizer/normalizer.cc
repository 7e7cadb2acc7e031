#include "datasets/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "datasets/tokenizer/stage.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// As `tokenizers` has them. Its sixth range starts 256 later than BERT's own.
bool IsIdeograph(int32_t point) {
  constexpr std::array<std::pair<int32_t, int32_t>, 8> kRanges = {{{0x4e00, 0x9fff},
                                                                   {0x3400, 0x4dbf},
                                                                   {0x20000, 0x2a6df},
                                                                   {0x2a700, 0x2b73f},
                                                                   {0x2b740, 0x2b81f},
                                                                   {0x2b920, 0x2ceaf},
                                                                   {0xf900, 0xfaff},
                                                                   {0x2f800, 0x2fa1f}}};
  return std::ranges::any_of(kRanges,
                             [&](auto range) { return point >= range.first && point <= range.second; });
}

bool IsUnprintable(int32_t point) {
  const utf8proc_category_t category = utf8proc_category(point);
  return point == 0xfffd || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO ||
         (category == UTF8PROC_CATEGORY_CC && point != '\t' && point != '\n' && point != '\r');
}

// Calls `rewrite` with each character and the result so far, but copies printable ASCII.
template <typename Rewrite>
std::string Rewritten(std::string_view text, const Rewrite& rewrite) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto* plain_end =
        std::ranges::find_if(text, [](unsigned char byte) { return byte < ' ' || byte > '~'; });
    result.append(text.begin(), plain_end);
    text = {plain_end, text.end()};
    if (!text.empty()) rewrite(CodePointOf(TakeCharacter(text)), result);
  }
  return result;
}

struct BertNormalizer {
  std::string operator()(std::string_view given, bool) const {
    std::string text = Rewritten(given, [&](int32_t point, std::string& result) {
      if (cleans && IsUnprintable(point)) return;
      const bool apart = spaces_ideographs && IsIdeograph(point);
      if (apart) result += ' ';
      AppendCodePoint(cleans && IsWhiteSpace(point) ? ' ' : point, result);
      if (apart) result += ' ';
    });
    if (!IsAscii(text)) {
      text = Rewritten(strips_accents ? Decomposed(text) : text, [&](int32_t point, std::string& result) {
        if (strips_accents && utf8proc_category(point) == UTF8PROC_CATEGORY_MN) return;
        AppendCodePoint(lowers ? utf8proc_tolower(point) : point, result);
        if (lowers && point == 0x130) result += "\u0307";  // The one capital whose small form is two.
      });
    }
    return lowers ? Lower(text) : text;
  }

  bool cleans, spaces_ideographs, lowers, strips_accents;
};

}  // namespace

Normalizer::Normalizer(const Json& file) {
  ForEachStep(file, "normalizer", "normalizers", [&](const std::string& type, const Json& step) {
    if (type == "NFC") {
      steps_.emplace_back([](std::string_view text, bool) { return Composed(text); });
    } else if (type == "Prepend") {
      steps_.emplace_back([mark = MarkAt(step, "prepend")](std::string_view text, bool continues) {
        return std::string(continues || text.empty() ? "" : mark).append(text);
      });
    } else if (type == "Replace" && step.at("pattern").contains("String")) {
      steps_.emplace_back([from = MarkAt(step.at("pattern"), "String"), to = MarkAt(step, "content", 0)](
                              std::string_view text, bool) { return Replaced(text, from, to); });
    } else if (type == "BertNormalizer") {
      const bool lowers = step.at("lowercase");
      steps_.emplace_back(BertNormalizer{step.at("clean_text"), step.at("handle_chinese_chars"), lowers,
                                         ValueOr(step, "strip_accents", lowers)});
    } else {
      throw InputError("the normalizer {:.80} is not supported", type);
    }
  });
}

std::string Normalizer::Apply(std::string_view text, bool continues) const {
  constexpr size_t kGrowthLimit = 20;
  std::string normal(text);
  for (const auto& step : steps_) {
    normal = step(normal, continues);
    if (normal.size() > kGrowthLimit * (text.size() + 1))
      throw InputError("the tokenizer's normalizer makes this text more than {} times as long", kGrowthLimit);
  }
  return normal;
}

}  // namespace graft
