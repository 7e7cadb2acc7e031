#include "datasets/prepare.h"

#include <set>

#include "common/random.h"
#include "datasets/order.h"
#include "datasets/shards.h"
#include "datasets/stored_examples.h"
#include "proto/json.h"
#include "tests/datasets/tiny_tokenizer.h"

namespace graft {
namespace {

class Prepare : public testing::Test {
 protected:
  struct Sets {
    v1::Examples train, eval;
  };

  // Through the stored form, which must be just what Protobuf would write.
  static v1::Examples Gathered(const ExampleSequence& sequence) {
    v1::Examples examples;
    sequence([&](const Example& example) { Append(example, examples); });
    std::string bytes;
    if (CountOf(examples) > 0) SerializeExamples(sequence, [&](std::string_view piece) { bytes += piece; });
    EXPECT_TRUE(bytes == examples.SerializeAsString());
    return examples;
  }

  // `settings` are the data section's keys, as JSON.
  Sets Run(const std::string& settings, const Tokenizer& tokenizer) const {
    v1::DataSpec spec;
    FromJsonText("{" + settings + "}", spec);
    const PreparedData data = PrepareData(
        spec, [&](const std::string& file) { return folder_ / file; }, tokenizer, 100, folder_.path());
    return {Gathered(EpochOf(data.sections)), Gathered(HeldOutOf(data.sections))};
  }

  Sets Run(const std::string& name, const std::string& bytes, const std::string& settings = "") const {
    WriteFile(folder_ / name, bytes);
    return Run(fmt::format(R"("train": ["{}"], {})", name, settings), tokenizer_);
  }

  std::string TextOf(const Example& example, bool supervised) const {
    std::vector<int32_t> ids;
    for (int i = 0; i < example.length(); ++i) {
      if (example.supervised[i] == supervised) ids.push_back(example.ids[i]);
    }
    return tokenizer_.Decode(ids);
  }

  std::multiset<std::string> Prompts(const v1::Examples& examples) const {
    std::multiset<std::string> prompts;
    for (int i = 0; i < CountOf(examples); ++i) prompts.insert(TextOf(ExampleAt(examples, i), false));
    return prompts;
  }

  // Sorted by label, with each prompt twice.
  static std::string SortedFile() {
    std::string text = "prompt,completion\n";
    for (int i = 0; i < 400; ++i) text += fmt::format("{}{},x\n", i < 200 ? 'a' : 'b', i / 2);
    return text;
  }

  TestFolder folder_;
  Tokenizer tokenizer_ = TinyTokenizer("llama");
};

TEST_F(Prepare, NoTokenSpansTheEndOfThePromptAndTheEndTokenIsSupervised) {
  const Sets data = Run("a.csv", "prompt,completion\nship,ping\n");
  const Example example = ExampleAt(data.train, 0);
  const std::vector<int32_t> prompt = tokenizer_.Encode("ship");
  ASSERT_LT(tokenizer_.Encode("shipping").size(), example.length() - 1);
  EXPECT_TRUE(std::ranges::equal(example.ids.first(prompt.size()), prompt));
  EXPECT_EQ(TextOf(example, true), "ping<|end|>");
}

TEST_F(Prepare, PlainTextBecomesBlocksThatLoseNothing) {
  const std::string text = "The kettle stopped working.\nIt makes a loud noise, and it gets very hot.\n";
  const Sets data = Run("a.txt", text, R"("max_length": 8)");
  EXPECT_EQ(tokenizer_.Decode(std::vector(std::from_range, data.train.ids())), "<|start|>" + text);
  EXPECT_EQ(ExampleAt(data.train, 1).length(), 8);
  EXPECT_EQ(ExampleAt(data.train, 1).supervised_tokens(), 7);
}

TEST_F(Prepare, ALongTextHasTheIdsThatItWouldHaveWhole) {
  const std::vector<std::string> parts = {" ", " ",  "\n",   ".",       "the", "order",
                                          "é", "中", "</s>", "<|end|>", "> </"};
  std::string text;
  for (uint64_t i = 0; text.size() < 700'000; ++i) text += parts[Mix(0, i) % parts.size()];
  WriteFile(folder_ / "a.txt", text);
  for (Tokenizer tokenizer :
       {TinyTokenizer("gpt2"), TinyTokenizer("llama"), TokenizerOfKind("phi3"), TokenizerOfKind("gpt1")}) {
    std::vector<int32_t> whole = tokenizer.Encode(text);
    if (whole.size() % 100 == 1) whole.pop_back();
    EXPECT_TRUE(std::ranges::equal(Run(R"("train": ["a.txt"])", tokenizer).train.ids(), whole));
  }
}

TEST_F(Prepare, EachBlockOfAnEncoderHasItsOwnStartAndClosingToken) {
  WriteFile(folder_ / "a.txt", "a b c d e");
  const Tokenizer bert = TokenizerOfKind("bert-uncased");
  const v1::Examples blocks = Run(R"("train": ["a.txt"], "max_length": 4)", bert).train;
  EXPECT_EQ(bert.Decode(std::vector(std::from_range, blocks.ids())),
            "[CLS] a b [SEP] [CLS] c d [SEP] [CLS] e [SEP]");
  EXPECT_THAT(blocks.ends(), ElementsAre(4, 8, 11));
}

TEST_F(Prepare, RecordsKeepTheirOrderAndTheFirstFaultIsTheOneGiven) {
  constexpr int kRecords = 30'000;
  std::string file;
  for (int i = 0; i < kRecords; ++i) file += fmt::format("{{\"text\": \"{}\"}}\n", i);
  const Sets data = Run("a.jsonl", file);
  ASSERT_EQ(CountOf(data.train), kRecords);
  for (int i = 0; i < kRecords; ++i)
    ASSERT_EQ(TextOf(ExampleAt(data.train, i), true), fmt::format("{}<|end|>", i));
  const std::string null = "{\"text\": null}\n";
  EXPECT_THAT(Refusal([&] { Run("a.jsonl", file + null + file + null + "{"); }), HasSubstr("a.jsonl:30001:"));
}

TEST_F(Prepare, WeightsAreSharesOfAnEpochThatHoldsEveryExample) {
  WriteFile(folder_ / "a.csv", "text\na\nb\nc\nd\n");
  WriteFile(folder_ / "b.csv", "text\n1\n2\n");
  const auto epoch = [&](const char* first, const char* second) {
    const Sets data = Run(
        fmt::format(R"("mixture": [{{"train": ["a.csv"], {}}}, {{"train": ["b.csv"], {}}}])", first, second),
        tokenizer_);
    std::string letters;
    for (int i = 0; i < CountOf(data.train); ++i) letters += TextOf(ExampleAt(data.train, i), true)[0];
    return letters;
  };
  EXPECT_EQ(epoch("", ""), "a1bc2d");
  EXPECT_EQ(epoch(R"("weight": 0.5)", R"("weight": 0.5)"), "a1b2c1d2");
  EXPECT_EQ(epoch(R"("weight": 3)", ""), "ab1cda2c");
  EXPECT_THAT(Refusal([&] { epoch(R"("weight": 0)", ""); }),
              HasSubstr("data section 1: data.weight must be above 0"));
  EXPECT_THAT(Refusal([&] { epoch(R"("weight": 1e-300)", ""); }), HasSubstr("bring the weights closer"));
}

TEST_F(Prepare, LongExamplesAreCutOrDroppedOnlyWhenAsked) {
  const std::string file = "prompt,completion\nq,r\nq,zzzzzzzzzzzz\n";
  EXPECT_THAT(Refusal([&] { Run("a.csv", file, R"("max_length": 6)"); }),
              HasSubstr("longer than 6 tokens at line 3"));
  EXPECT_EQ(CountOf(Run("a.csv", file, R"("max_length": 6, "overlong": "drop")").train), 1);
  EXPECT_EQ(
      TextOf(ExampleAt(Run("a.csv", file, R"("max_length": 6, "overlong": "truncate")").train, 1), true),
      "zzzz");
}

TEST_F(Prepare, RowsThatTruncationLeavesWithNoLabelAreNamed) {
  EXPECT_THAT(Refusal([&] {
                Run("a.csv", "prompt,completion\nq,r\nzzzzzzzz,r\n",
                    R"("max_length": 6, "overlong": "truncate")");
              }),
              HasSubstr("leaves nothing to train on at line 3"));
  EXPECT_THAT(Refusal([&] { Run("a.jsonl", R"({"prompt": "q", "completion": null})"); }),
              HasSubstr("a.jsonl:1"));
}

TEST_F(Prepare, TheHeldOutPartIsDrawnAtRandomByPrompt) {
  const Sets data = Run("a.csv", SortedFile(), R"("eval_fraction": 0.2)");
  const std::multiset<std::string> trained = Prompts(data.train);
  int first_half = 0;
  for (const std::string& prompt : Prompts(data.eval)) {
    EXPECT_FALSE(trained.contains(prompt)) << prompt;
    first_half += prompt.starts_with("<|start|>a") ? 1 : 0;
  }
  EXPECT_EQ(CountOf(data.eval), 80);
  EXPECT_EQ(CountOf(data.train), 320);
  EXPECT_NEAR(first_half, 40, 20);
}

TEST_F(Prepare, ALimitSamplesTheWholeFile) {
  const std::multiset<std::string> prompts = Prompts(Run("a.csv", SortedFile(), R"("limit": 30)").train);
  EXPECT_EQ(prompts.size(), 30);
  EXPECT_THAT(*prompts.begin(), HasSubstr(">a"));
  EXPECT_THAT(*prompts.rbegin(), HasSubstr(">b"));
}

TEST(DataOrder, EachEpochHasEveryExampleOnceInANewOrderAndKeepsItsShortBatch) {
  DataOrder order(7, true, 1);
  std::vector<std::vector<int>> epochs(2);
  int64_t position = 0;
  for (int update = 0; update < 6; ++update) {
    EXPECT_EQ(DataOrder::PositionAfter(update, 0, 7, 3), position);
    EXPECT_EQ(DataOrder::UpdatesUntil(2, position, 7, 3), 6 - update);
    const std::vector<int> batch = order.BatchAt(position, 3);
    EXPECT_EQ(batch.size(), update % 3 == 2 ? 1 : 3);
    std::ranges::copy(batch, std::back_inserter(epochs[update / 3]));
    position += std::ssize(batch);
  }
  EXPECT_NE(epochs[0], epochs[1]);
  for (const std::vector<int>& epoch : epochs)
    EXPECT_THAT(epoch, testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST(Shards, RanksGetBalancedSharesAndNoExampleTwice) {
  v1::Examples all;
  for (const int length : {50, 2, 20, 30, 9, 21, 18}) Append(std::vector<int32_t>(length), 0, all);
  v1::TrainSpec train;
  train.set_batch_size(7);
  std::vector<int> used;
  for (int rank = 0; rank < 3; ++rank) {
    const v1::Shard shard = TrainingShard(all, train, 0, 1, rank, 3);
    EXPECT_EQ(shard.examples().ids_size(), 50);
    std::ranges::copy(shard.indices(), std::back_inserter(used));
  }
  EXPECT_THAT(used, testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST(Shards, OneServedFromAFileEqualsOneMadeInMemory) {
  v1::Examples all;
  for (int i = 0; i < 3000; ++i) Append(std::vector<int32_t>(2 + Mix(0, i) % 900, i * 50), i % 7, all);
  const TestFolder folder;
  WriteFile(folder / "examples", all.SerializeAsString());
  const InputFile file(folder / "examples");
  const v1::Shard outline = ReadOutline(file, 1, 2);
  std::string bytes;
  SerializeShard(file, outline, NeededToEvaluate(outline), [&](std::string_view piece) { bytes += piece; });
  v1::Shard served;
  ASSERT_TRUE(served.ParseFromString(bytes));
  EXPECT_TRUE(served.SerializeAsString() == HeldOutShard(all, 1, 2).SerializeAsString());
}

}  // namespace
}  // namespace graft
