#include "datasets/records.h"

#include "datasets/template.h"
#include "datasets/text_reader.h"
#include "tests/datasets/memory_file.h"
#include "tests/support.h"

namespace graft {
namespace {

// Each record as "text|label". Reading a byte at a time puts the end of a piece in every place.
std::vector<std::string> Pairs(const std::string& name, const std::string& bytes,
                               const std::vector<std::string>& columns = {}, size_t piece_bytes = 1) {
  RecordQuery query{{{}}, columns};
  const Template pair("{text}|{label}", query.layouts[0]);
  std::vector<std::string> pairs;
  ReadRecords(InPieces(name, bytes, piece_bytes), query,
              [&](const Record& record) { pairs.push_back(pair.Render(record)); });
  return pairs;
}

std::string FaultOf(const std::string& name, const std::string& bytes) {
  return Refusal([&] { Pairs(name, bytes); });
}

TEST(Records, FilesAsPeopleSaveThemGiveTheSameRecords) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"a.csv", "text,label\n\"a, b\",NA\n5\" nail,007\n"},
      {"a.CSV", "\xEF\xBB\xBFtext,label\r\n\"a, b\",NA\r\n\"5\"\" nail\",007"},
      {"a.csv", "Label; Text \rNA;a, b\r007;5\" nail\r"},
      {"a.csv", "My export, March\n\n,,\ntext,label,\n\"a, b\",NA,\n,,\n\n5\" nail,007,\n"},
      {"a.csv", "label, text\nNA, \"a, b\"\n007, 5\" nail\n"},
      {"a.csv", "sep=;\ntext;label\na, b;NA\n5\" nail;007\n"},
      {"a.txt", "text\tlabel\na, b\tNA\n5\" nail\t007\n"},
      {"a.json",
       "{\"text\": \"a, b\", \"label\": \"NA\"}\n\n{\"Label\": \"007\", \"TEXT\": \"5\\\" nail\"}\n"},
      {"a.jsonl",
       "[\n {\"text\": \"a, b\",\n  \"label\": \"NA\"},\n {\"text\": \"5\\\" nail\", \"label\": "
       "\"007\"}\n]"}};
  for (const auto& [name, bytes] : files)
    EXPECT_THAT(Pairs(name, bytes), ElementsAre("a, b|NA", "5\" nail|007")) << bytes;
}

TEST(Records, EachJsonValueIsReadByItself) {
  EXPECT_THAT(Pairs("a.jsonl", R"({"text": 7, "label": null} {"text": "7", "label": {"a": "{text}"}})"),
              ElementsAre("7|", R"(7|{"a":"{text}"})"));
}

TEST(Records, JsonNumbersStayAsTypedAndNanIsNull) {
  EXPECT_THAT(Pairs("a.jsonl", R"({"text": 1.10, "label": 123456789012345678901234}
                                  {"text": NaN, "label": [1E3, -0, -Infinity, "NaN 1.0", true]})"),
              ElementsAre("1.10|123456789012345678901234", R"(|[1E3,-0,-Infinity,"NaN 1.0",true])"));
}

TEST(Records, TableInOneJsonObjectGivesItsRows) {
  for (
      const char* bytes :
      {R"({"version": {"a": "]"}, "tags": [{"x": 1}], "data": [{"text": "a", "label": 1}, {"text": "b", "label": 2}], "n": 2})",
       R"({"text": ["a", "b"], "label": [1, 2], "version": 1})",
       R"({"text": {"0": "a", "1": "b"}, "label": {"1": 2, "0": 1}})",
       R"({"0": {"text": "a", "label": 1}, "1": {"text": "b", "label": 2}})",
       R"({"columns": ["label", "text"], "index": [0, 1], "data": [[1, "a"], [2, "b"]]})"})
    EXPECT_THAT(Pairs("a.json", bytes), ElementsAre("a|1", "b|2")) << bytes;
}

TEST(Records, WrappedArrayMayBeLargerThanOneRecord) {
  const std::string record =
      fmt::format(R"({{"text": "{}", "label": 1}})", std::string(kRecordLimitBytes / 2, 'x'));
  EXPECT_EQ(Pairs("a.json", fmt::format(R"({{"data": [{0}, {0}]}})", record), {}, kPieceBytes).size(), 2);
}

TEST(Records, AmbiguousOrBrokenJsonTableIsRefused) {
  EXPECT_THAT(FaultOf("a.json", R"({"train": [{"text": 1, "label": 2}], "test": [{"text": 1, "label": 2}]})"),
              HasSubstr("several keys: train, test"));
  EXPECT_THAT(FaultOf("a.json", "{\"data\": [{\"text\": 1, \"label\": 2},\n{\"text\": 1}]}"),
              HasSubstr("a.json:2: this record has no key"));
  EXPECT_THAT(FaultOf("a.json", R"({"text": ["a", "b"], "label": [1]})"), HasSubstr("they have 2 and 1"));
  EXPECT_THAT(FaultOf("a.json", R"({"text": {"1": "b"}, "label": {"0": 1, "1": 2}})"),
              HasSubstr("they have 1 and 2"));
  EXPECT_THAT(FaultOf("a.jsonl", R"({"text": "a", "label": 1, "text": "b"})"),
              HasSubstr("a.jsonl:1: an object has the same key twice"));
}

TEST(Records, NestedFieldIsFoundUnlessAKeyHasItsExactName) {
  const auto render = [](const std::string& name, const std::string& bytes) {
    RecordQuery query{{{}}};
    const Template nested("{a.b[0]}|{a.b[-1].c}", query.layouts[0]);
    std::string text;
    ReadRecords(InPieces(name, bytes, kPieceBytes), query,
                [&](const Record& record) { text += nested.Render(record); });
    return text;
  };
  EXPECT_EQ(render("a.jsonl", R"({"a": {"b": [1.50, {"c": "x"}]}})"), "1.50|x");
  EXPECT_EQ(render("a.jsonl", R"({"a": {"b": [1, {"c": "x"}]}, "a.b[0]": "exact"})"), "exact|x");
  EXPECT_EQ(render("a.csv", "a\n\"{'b': ['y', {'c': None}]}\"\n"), "y|");
  EXPECT_THAT(Refusal([&] { render("a.jsonl", "{\"a\": {\"b\": [1, {\"c\": 2}]}}\n{\"a\": {\"b\": []}}"); }),
              HasSubstr("a.jsonl:2: a.b[0]: [0] is out of range for a list of length 0"));
}

TEST(Records, ATsvLosesNoRowToBareQuotesAndMayStillQuote) {
  EXPECT_THAT(Pairs("a.tsv", "text\tlabel\n\"open\t1\n\"Hi,\" he said\t2\n"),
              ElementsAre("\"open|1", "\"Hi,\" he said|2"));
  EXPECT_THAT(Pairs("a.tsv", "text\tlabel\n\"two\nlines, \"\"quoted\"\"\"\t1\n"),
              ElementsAre("two\nlines, \"quoted\"|1"));
  EXPECT_THAT(FaultOf("a.tsv", "text\tlabel\n\"a\t1\nb\"\t2\n"),
              HasSubstr("1 rows if quotes enclose cells, and 2"));
}

TEST(Records, ColumnsNameATableWithNoHeader) {
  EXPECT_THAT(Pairs("a.csv", "1;a\n2;b\n", {"label", "text"}), ElementsAre("a|1", "b|2"));
}

TEST(Records, AFaultIsGivenWithItsLine) {
  EXPECT_THAT(FaultOf("a.csv", "text,label\n\"a\nb\",1\nc,d,2\n"),
              HasSubstr("a.csv:4: this row has 3 cells"));
  EXPECT_THAT(FaultOf("a.csv", "text,label\na,1\n\"open,2\nb,3\n"),
              HasSubstr("a.csv:3: a cell starts with a quote"));
  EXPECT_THAT(FaultOf("a.csv", "text,label\ncaf\xE9,1\n"), HasSubstr("a.csv:2: this is not UTF-8"));
  EXPECT_THAT(FaultOf("a.csv", "text,label,text\n"), HasSubstr("a.csv:1: more than one field"));
  EXPECT_THAT(FaultOf("a.csv", "text,category\na,1\n"),
              HasSubstr("has no column \"label\". Its columns: text, category."));
  EXPECT_THAT(FaultOf("a.jsonl", "{\"text\": 1, \"label\": 2}\n{\"text\": 1}\n"),
              HasSubstr("a.jsonl:2: this record has no key"));
  EXPECT_THAT(FaultOf("a.jsonl", "{\"text\": 1, \"label\": 2}\n{\"text\": \"cut\n"),
              HasSubstr("a.jsonl:2: this is not valid JSON"));
  EXPECT_THAT(FaultOf("a.json", "[{\"text\": 1, \"label\": 2},\n"),
              HasSubstr("ends in the middle of its array"));
  EXPECT_THAT(FaultOf("a.json", "{\"text\": " + std::string(100000, '[')),
              HasSubstr("nested more than 64 deep"));
}

TEST(Records, ARecordThatNeverEndsIsRefusedAtItsLine) {
  const auto fault = [](const std::string& name, const std::string& start) {
    return Refusal([&] { Pairs(name, start + std::string(kRecordLimitBytes, 'x') + "x", {}, kPieceBytes); });
  };
  EXPECT_THAT(fault("a.csv", "text,label\na,1\n"), HasSubstr("a.csv:3: this row is longer than 32 MB"));
  EXPECT_THAT(fault("a.jsonl", "\n{\"text\": \""), HasSubstr("a.jsonl:2: this record lacks a closing brace"));
}

TEST(Template, TakesDoubledBracesAndRefusesLoneOnes) {
  FieldNames layout;
  EXPECT_EQ(Template("{{{a}}} {a}", layout).Render({.values = {"x"}}), "{x} x");
  for (const char* source : {"{a", "a}", "{}", "{a{b}"})
    EXPECT_THROW(Template(source, layout), InputError) << source;
}

}  // namespace
}  // namespace graft
