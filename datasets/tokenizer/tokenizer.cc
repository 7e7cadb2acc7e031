#include "datasets/tokenizer/tokenizer.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <map>

#include "datasets/tokenizer/added_tokens.h"
#include "datasets/tokenizer/byte_pairs.h"
#include "datasets/tokenizer/decoder.h"
#include "datasets/tokenizer/normalizer.h"
#include "datasets/tokenizer/settings.h"
#include "datasets/tokenizer/stage.h"
#include "datasets/tokenizer/unicode.h"
#include "datasets/tokenizer/word_pieces.h"
#include "datasets/tokenizer/word_splitter.h"

namespace graft {
namespace {

// Unicode reserves this code point for a program's own use. Defuse puts it inside a token, and Encode takes
// it out.
constexpr std::string_view kFuse = "\uFDD0";

// GPT-1 has no end token. It saw this one between paragraphs, and its normalizer keeps any text from giving
// it.
constexpr const char* kWordEndLineBreak = "\n</w>";

// Older files do not name their model's type.
const Json& SupportedModel(const Json& file) {
  const Json& model = file.at("model");
  const auto type = ValueOr<std::string>(model, "type", "BPE");
  if (type != "BPE" && type != "WordPiece")
    throw InputError("the model {:.80} is not supported: only BPE and WordPiece are", type);
  return model;
}

}  // namespace

struct Tokenizer::Tables {
  Tables(const Json& file, bool splits_special)
      : vocabulary(SupportedModel(file)),
        normalizer(file),
        splitter(file),
        decoder(file, vocabulary, splitter.byte_level()),
        splits_special_tokens(splits_special) {
    if (file["model"].contains("merges")) {
      model = std::make_unique<BytePairs>(file["model"], vocabulary, splitter.byte_level());
    } else if (splitter.byte_level()) {
      throw InputError("WordPiece over bytes is not supported");
    } else {
      model = std::make_unique<WordPieces>(file["model"], vocabulary);
    }
    for (const Json& entry : ValueOr(file, "added_tokens", Json::array())) {
      const AddedToken token{entry.at("content"), CheckedTokenId(entry.at("id")),
                             ValueOr(entry, "lstrip", false), ValueOr(entry, "rstrip", false)};
      if (ValueOr(entry, "single_word", false))
        throw InputError("single_word is not supported (token {:.80})", token.text);
      Add(token, ValueOr(entry, "normalized", false), ValueOr(entry, "special", false));
    }
    ForEachStep(file, "post_processor", "processors",
                [&](const std::string& type, const Json& step) { ReadPostProcessor(type, step); });
    if (end_tokens.size() > 1) throw InputError("more than one closing token is not supported");
    closes = !end_tokens.empty();
  }

  void Add(AddedToken token, bool normalized, bool special) {
    added_ids[token.text] = token.id;
    decoder.Add(token.id, token.text);
    if (special) special_tokens.Add({token.text, token.id});
    if (special && splits_special_tokens) return;
    if (normalized) token.text = normalizer.Apply(token.text, false);
    (normalized ? normalized_tokens : raw_tokens).Add(token);
  }

  void ReadPostProcessor(const std::string& type, const Json& step) {
    if (type == "RobertaProcessing" || type == "BertProcessing") {
      start_tokens.push_back(CheckedTokenId(step.at("cls").at(1)));
      end_tokens.push_back(CheckedTokenId(step.at("sep").at(1)));
    } else if (type == "TemplateProcessing") {
      std::vector<int32_t>* side = &start_tokens;
      for (const Json& item : step.at("single")) {
        if (item.contains("Sequence")) {
          side = &end_tokens;
          continue;
        }
        const std::string name = item.at("SpecialToken").at("id");
        for (const Json& id : step.at("special_tokens").at(name).at("ids"))
          side->push_back(CheckedTokenId(id));
      }
    } else if (type != "ByteLevel") {
      throw InputError("the post-processor {:.80} is not supported", type);
    }
  }

  // A token of tokenizer_config.json, which is null, its text, or an object with that.
  std::optional<int32_t> Named(const Json& token) const {
    if (token.is_null()) return std::nullopt;
    const std::string text = token.is_object() ? token.at("content") : token;
    return added_ids.contains(text) ? added_ids.at(text) : vocabulary.Find(text);
  }

  void ReadRoles(const Json& names, const Json& config) {
    if (const Json end = ValueOr(names, "eos_token", Json()); !end.is_null()) {
      if (!Named(end)) throw InputError("{:.80} is not in tokenizer.json", Dump(end));
      end_tokens.push_back(*Named(end));
    }
    for (const Json& source : {config, ValueOr(names, "generation_config", Json())}) {
      for (const Json& id : ValueOr(source, "eos_token_id", Json()))  // One, or a list.
        end_tokens.push_back(CheckedTokenId(id));
    }
    if (const std::optional<int32_t> id = vocabulary.Find(kWordEndLineBreak); id && end_tokens.empty()) {
      Add({kWordEndLineBreak, *id}, false, true);
      end_tokens.push_back(*id);
    }
    if (end_tokens.empty())
      throw InputError("set eos_token in tokenizer_config.json, or eos_token_id in config.json");
    // An end is special even if the file does not mark it so.
    for (const auto& [text, id] : added_ids) {
      if (std::ranges::contains(end_tokens, id)) special_tokens.Add({text, id});
    }
    mask_token = Named(ValueOr(names, "mask_token", Json()));
    for (const char* usual : {"[MASK]", "<mask>"}) {
      if (!mask_token && added_ids.contains(usual)) mask_token = added_ids.at(usual);
    }
  }

  Vocabulary vocabulary;
  Normalizer normalizer;
  WordSplitter splitter;
  TokenDecoder decoder;
  bool splits_special_tokens;  // Their spellings are encoded as ordinary text.
  std::unique_ptr<WordModel> model;
  AddedTokens raw_tokens, normalized_tokens, special_tokens;
  std::map<std::string, int32_t> added_ids;
  std::vector<int32_t> start_tokens, end_tokens;
  bool closes = false;
  std::optional<int32_t> mask_token;
  std::string settings;
};

// Keeps the ids of short words, in about 8 MB.
class Tokenizer::KnownWords {
 public:
  void Encode(const WordModel& model, std::string_view word, std::vector<int32_t>& ids) {
    constexpr size_t kCountLimit = 100'000;
    constexpr size_t kWordLimitBytes = 48;
    if (const auto known = ids_.find(absl::string_view(word.data(), word.size())); known != ids_.end()) {
      for (const int32_t id : known->second) ids.push_back(id);
      return;
    }
    const auto before = std::ssize(ids);
    model.Encode(word, ids);
    if (ids_.size() == kCountLimit) ids_.clear();
    if (word.size() <= kWordLimitBytes) ids_.try_emplace(std::string(word), ids.begin() + before, ids.end());
  }

 private:
  absl::flat_hash_map<std::string, absl::InlinedVector<int32_t, 4>> ids_;
};

Tokenizer::Tokenizer(std::string_view tokenizer_json, std::string_view tokenizer_config_json,
                     std::string_view config_json)
    : known_words_(std::make_unique<KnownWords>()) {
  Json file = ParseJson(tokenizer_json, "tokenizer.json");
  const Json names = ParseJson(tokenizer_config_json, "tokenizer_config.json");
  const Json config = ParseJson(config_json, "config.json");
  ReadingJson("tokenizer.json", [&] { SupportedModel(file).at("vocab").get_ref<const Json::object_t&>(); });
  const bool splits_special_tokens = ReadingJson("tokenizer_config.json", [&] {
    ApplyTokenizerSettings(names, config, file);
    return ValueOr(names, "split_special_tokens", false);
  });
  const auto tables =
      ReadingJson("tokenizer.json", [&] { return std::make_shared<Tables>(file, splits_special_tokens); });
  ReadingJson("the base's end or mask token", [&] { tables->ReadRoles(names, config); });
  tables->settings = tokenizer_config_json;
  tables_ = tables;
}

Tokenizer::Tokenizer(const Tokenizer& other)
    : tables_(other.tables_), known_words_(std::make_unique<KnownWords>()) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

void Tokenizer::EncodeText(std::string_view text, bool continues, std::vector<int32_t>& ids) {
  const Tables& tables = *tables_;
  Follows follows = continues ? Follows::kText : Follows::kNothing;
  const auto on_token = [&](int32_t id) {
    ids.push_back(id);
    follows = Follows::kAddedToken;
  };
  const auto on_normal_text = [&](std::string_view normal) {
    std::string plain = Replaced(normal, kFuse, "");
    for (std::string_view word : tables.splitter.Split(plain, follows)) {
      for (size_t part = 0; !word.empty(); word.remove_prefix(part)) {
        part = tables.model->FirstPart(word);
        known_words_->Encode(*tables.model, word.substr(0, part), ids);
      }
    }
  };
  const auto on_raw_text = [&](std::string_view raw) {
    tables.normalized_tokens.Split(tables.normalizer.Apply(raw, follows == Follows::kText), on_normal_text,
                                   on_token);
  };
  tables.raw_tokens.Split(text, on_raw_text, on_token);
}

std::vector<int32_t> Tokenizer::EncodeVerbatim(std::string_view text) {
  std::vector<int32_t> ids;
  EncodeText(text, false, ids);
  return ids;
}

std::vector<int32_t> Tokenizer::Encode(std::string_view text) {
  std::vector<int32_t> ids = EncodeVerbatim(text);
  // A text that spells the start token itself must not get a second one.
  const std::span<const int32_t> start = start_tokens();
  if (std::ranges::mismatch(start, ids).in1 != start.end()) ids.insert_range(ids.begin(), start);
  return ids;
}

void Tokenizer::Continue(std::string_view text, std::vector<int32_t>& ids) { EncodeText(text, true, ids); }

std::string Tokenizer::Decode(std::span<const int32_t> ids, std::optional<int32_t> after) const {
  return tables_->decoder.Decode(ids, after);
}

std::string Tokenizer::Defuse(std::string_view text) const {
  std::string defused;
  tables_->special_tokens.Split(
      text, [&](std::string_view plain) { defused += plain; },
      [&](int32_t id) {
        // Before every character, so that no token inside this one, or across its end, is left whole.
        for (const char byte : Decode(std::span(&id, 1)))
          defused.append(StartsCharacter(byte) ? kFuse : "") += byte;
      });
  return defused;
}

std::optional<int32_t> Tokenizer::FirstSpecialToken(std::string_view text) const {
  std::optional<int32_t> first;
  tables_->special_tokens.Split(
      text, [](std::string_view) {}, [&](int32_t id) { first = first.value_or(id); });
  return first;
}

std::optional<Tokenizer::TrailingToken> Tokenizer::FindTrailingEndToken(std::string_view text) const {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  for (const int32_t id : end_tokens()) {
    const std::string spelling = Decode(std::span(&id, 1));
    if (text.ends_with(spelling) && FirstSpecialToken(spelling) == id)
      return TrailingToken{id, text.size() - spelling.size()};
  }
  return std::nullopt;
}

std::span<const int32_t> Tokenizer::start_tokens() const { return tables_->start_tokens; }
bool Tokenizer::closes_sequences() const { return tables_->closes; }
int32_t Tokenizer::end_token() const { return tables_->end_tokens[0]; }
std::span<const int32_t> Tokenizer::end_tokens() const { return tables_->end_tokens; }
bool Tokenizer::IsEndToken(int32_t id) const { return std::ranges::contains(tables_->end_tokens, id); }
std::optional<int32_t> Tokenizer::mask_token() const { return tables_->mask_token; }
const std::string& Tokenizer::settings() const { return tables_->settings; }

}  // namespace graft
