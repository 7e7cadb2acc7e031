#include "tests/datasets/tiny_tokenizer.h"

#include <sstream>

#include "common/json.h"

namespace graft {
namespace {

TEST(Tokenizer, GivesTheIdsOfHuggingFace) {
  for (const std::string& family : Families()) {
    Tokenizer tokenizer = TinyTokenizer(family);
    const Json recorded = Json::parse(ReadFile(Fixture(family) / "expected.json"));
    for (const Json& entry : recorded["texts"]) {
      EXPECT_EQ(tokenizer.Encode(entry["text"].get<std::string>()), entry["ids"].get<std::vector<int32_t>>())
          << family << ": " << entry["text"];
    }
  }
}

TEST(Tokenizer, EveryKindEncodesAndDecodesAsHuggingFace) {
  std::istringstream lines(ReadFile(Fixture("tokenizers") / "expected.jsonl"));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const Json entry = Json::parse(line);
    Tokenizer tokenizer = TokenizerOfKind(entry["kind"]);
    std::vector<int32_t> ids = tokenizer.Encode(entry["text"].get<std::string>());
    if (tokenizer.closes_sequences()) ids.push_back(tokenizer.end_token());
    EXPECT_EQ(ids, entry["ids"].get<std::vector<int32_t>>()) << line;

    std::string streamed;
    std::optional<int32_t> last;
    for (const int32_t id : ids) streamed += tokenizer.Decode(std::span(&id, 1), std::exchange(last, id));
    EXPECT_EQ(streamed, tokenizer.Decode(ids)) << line;
    // There, Hugging Face writes a normalized special token with the space that it was normalized to.
    if (entry["kind"] != "llama2") {
      EXPECT_EQ(streamed, entry["decoded"].get<std::string>()) << line;
    }
  }
  EXPECT_GT(cases, 0);
}

TEST(Tokenizer, AVeryLongWordIsMergedAsAShortOneIs) {
  Tokenizer tokenizer = TinyTokenizer("qwen2");
  const std::string part = "theshippingordersé";  // No token reaches over the last letter.
  std::string word;
  std::vector<int32_t> ids;
  for (; word.size() < 100'000; word += part) tokenizer.Continue(part, ids);
  EXPECT_LT(ids.size(), word.size() * 3 / 4);
  EXPECT_TRUE(tokenizer.Encode(word) == ids);
}

TEST(Tokenizer, KnowsTheEndAndTheMaskOfEachKind) {
  const auto roles = [](const std::string& kind) {
    const Tokenizer tokenizer = TokenizerOfKind(kind);
    const auto text = [&](int32_t id) { return tokenizer.Decode(std::span(&id, 1)); };
    return text(tokenizer.end_token()) + (tokenizer.mask_token() ? text(*tokenizer.mask_token()) : "");
  };
  EXPECT_EQ(roles("bert-cased"), "[SEP][MASK]");
  EXPECT_EQ(roles("bert-uncased"), "[SEP][MASK]");
  EXPECT_EQ(roles("roberta"), "</s><mask>");
  EXPECT_EQ(roles("mistral"), "</s>");
  EXPECT_EQ(roles("gpt1"), "\n</w>");
}

TEST(Tokenizer, NoKindLetsDefusedTextGiveASpecialToken) {
  for (const char* kind : {"bert-uncased", "gpt1", "llama2", "mistral", "roberta"}) {
    Tokenizer tokenizer = TokenizerOfKind(kind);
    const int32_t end = tokenizer.end_token();
    const std::string text = "a " + tokenizer.Decode(std::span(&end, 1));
    EXPECT_EQ(tokenizer.Encode(text).back(), end) << kind;
    EXPECT_THAT(tokenizer.Encode(tokenizer.Defuse(text)), testing::Not(testing::Contains(end))) << kind;
  }
}

TEST(Tokenizer, AnEndTokenIsSpecialEvenIfTheFileDoesNotSaySo) {
  Json file = Json::parse(ReadFile(Fixture("tokenizers") / "mistral.json"));
  for (Json& token : file["added_tokens"]) token["special"] = false;
  const Tokenizer tokenizer(Dump(file), R"({"eos_token": "</s>"})", "{}");
  EXPECT_EQ(tokenizer.FirstSpecialToken("<s>a</s>"), tokenizer.end_token());
}

TEST(Tokenizer, GivesOneStartTokenEvenIfTheTextSpellsIt) {
  Tokenizer tokenizer = TinyTokenizer("llama");
  EXPECT_EQ(tokenizer.Decode(tokenizer.Encode("hi")), "<|start|>hi");
  EXPECT_EQ(tokenizer.Encode("<|start|>hi"), tokenizer.Encode("hi"));
}

TEST(Tokenizer, PutsNoSpaceBeforeAContinuation) {
  const auto decoded = [](Tokenizer tokenizer) {
    std::vector<int32_t> ids = tokenizer.Encode("a");
    tokenizer.Continue("b", ids);
    tokenizer.Continue(" c", ids);
    return tokenizer.Decode(ids);
  };
  EXPECT_EQ(decoded(TinyTokenizer("gpt2")), " ab c");
  for (const char* kind : {"llama2", "metaspace", "mistral", "phi3"})
    EXPECT_EQ(decoded(TokenizerOfKind(kind)), "<s> ab c") << kind;
}

TEST(Tokenizer, RefusesStepsThatWouldMultiplyTheText) {
  Json file = Json::parse(ReadFile(Fixture("tokenizers") / "llama2.json"));
  const auto refusal = [&](size_t steps) {
    const Json doubling = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aa"}};
    file["normalizer"]["normalizers"] = std::vector(steps, doubling);
    return Refusal([&] { Tokenizer(Dump(file), "{}", R"({"eos_token_id": 2})").Encode("a"); });
  };
  EXPECT_THAT(refusal(20), HasSubstr("more than 20 times as long"));
  EXPECT_THAT(refusal(40), HasSubstr("more than 32 steps"));
}

TEST(Tokenizer, RefusesAStepThatItDoesNotKnow) {
  Json file = Json::parse(ReadFile(Fixture("gpt2") / "tokenizer.json"));
  file["normalizer"] = {{"type", "Lowercase"}};
  EXPECT_THAT(Refusal([&] { Tokenizer(Dump(file), "{}", "{}"); }),
              HasSubstr("normalizer Lowercase is not supported"));
}

}  // namespace
}  // namespace graft
