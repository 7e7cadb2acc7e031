#include "cli/data_report.h"

#include "common/text.h"
#include "datasets/labels.h"
#include "datasets/statistics.h"

namespace graft {
namespace {

// Learned tokens are named, and a branch starts on a line of its own.
std::string Spelled(const Example& example, int begin, int end, bool in_context, const Tokenizer& tokenizer) {
  constexpr std::array kNames = {"<start>", "<delimiter>", "<extract>"};
  std::string text;
  for (int stop = begin; begin < end; begin = stop) {
    const auto branches_at = [&](int at) { return at > 0 && std::ranges::contains(example.branches, at); };
    if (branches_at(begin)) text += "\n↳";
    if (IsLearned(example.ids[stop++])) {
      text += kNames.at(example.ids[begin] - kStartToken);
      continue;
    }
    while (stop < end && !IsLearned(example.ids[stop]) && !branches_at(stop)) ++stop;
    const bool follows = in_context && begin > 0 && !IsLearned(example.ids[begin - 1]);
    text += tokenizer.Decode(example.ids.subspan(begin, stop - begin),
                             follows ? std::optional(example.ids[begin - 1]) : std::nullopt);
  }
  return text;
}

Json Preview(const Example& example, const v1::DataSpec& spec, const Tokenizer& tokenizer) {
  Json parts = Json::array();  // The texts that are not supervised and that are, in turns.
  std::string supervised_text;
  for (int begin = 0, end = 0; begin < example.length(); begin = end) {
    while (end < example.length() && example.supervised[end] == example.supervised[begin]) ++end;
    parts.push_back(Spelled(example, begin, end, true, tokenizer));
    if (example.supervised[begin]) supervised_text += Spelled(example, begin, end, false, tokenizer);
  }
  Json preview = {{"ids", example.ids},
                  {"text", Spelled(example, 0, example.length(), true, tokenizer)},
                  {"supervised_text", supervised_text},
                  {"parts", parts}};
  if (!example.branches.empty()) preview["branches"] = example.branches;
  if (example.label)
    preview["label"] = spec.labels().empty() ? fmt::format("{}", *example.label)
                                             : spec.labels(static_cast<int>(*example.label));
  return preview;
}

// The first three, or of a mixture each section's first.
Json Previews(std::span<const Section> sections, const Tokenizer& tokenizer) {
  const int64_t each = sections.size() == 1 ? 3 : 1;
  Json previews = Json::array();
  for (const Section& section : sections) {
    ExampleSpool::Reader reader(*section.train);
    for (int64_t i = 0; i < std::min(each, section.train->count()); ++i)
      previews.push_back(Preview(reader.Next(), section.spec, tokenizer));
  }
  return previews;
}

Json SectionReport(const Section& section, int64_t per_epoch, const Tokenizer& tokenizer) {
  Json classes;
  for (const ClassCount& found : CountClasses(section, tokenizer)) {
    classes.push_back({{"name", found.name},
                       {"examples", found.examples},
                       {"eval_examples", found.eval_examples},
                       {"spellings", found.spellings}});
  }
  return {{"examples", section.train->count()},
          {"per_epoch", per_epoch},
          {"eval_examples", section.eval ? section.eval->count() : 0},
          {"classes", classes},
          {"unused_fields", section.unused_fields}};
}

int64_t CountAt(const Json& report, const char* key) { return report[key]; }

// The start of a text, on one line.
std::string Shortened(const std::string& text, int characters) {
  const std::string quoted = Dump(text);
  const std::string line = quoted.substr(1, quoted.size() - 2);
  const std::string shown = fmt::format("{:.{}}", line, characters);
  return shown == line ? line : shown + "…";
}

// The first few and the last few.
std::string Abridged(std::vector<std::string> items) {
  constexpr int kEachEnd = 4;
  if (items.size() > 2 * kEachEnd + 1) {
    items.erase(items.begin() + kEachEnd + 1, items.end() - kEachEnd);
    items[kEachEnd] = "…";
  }
  return Join(items);
}

void AddUnusedFieldRow(const Json& section, std::vector<TableRow>& rows) {
  std::vector<std::string> fields;
  for (const auto& [name, count] : section["unused_fields"].items())
    fields.push_back(
        fmt::format("{} ({} record{})", Shortened(name, 40), Dump(count), count == 1 ? "" : "s"));
  if (!fields.empty()) rows.push_back({"  unused fields", Join(fields)});
}

void AddClassRows(const Json& section, std::vector<TableRow>& rows) {
  std::vector<std::string> shares;
  std::vector<std::string> respelled;
  std::vector<std::string> untrained;
  for (const Json& found : section["classes"]) {
    const std::string name = Shortened(found["name"], 40);
    shares.push_back(fmt::format("{} {:.1f}%", name,
                                 100 * found["examples"].get<double>() / section["examples"].get<double>()));
    if (found["spellings"] > 1) respelled.push_back(name);
    if (found["examples"] == 0) untrained.push_back(name);
  }
  if (!shares.empty()) rows.push_back({"  classes", fmt::format("{}: {}", shares.size(), Abridged(shares))});
  if (!respelled.empty())
    rows.push_back({"  warning", "written with and without stray spaces, which the model will learn: " +
                                     Abridged(respelled)});
  if (!untrained.empty())
    rows.push_back({"  warning", "held out, but never trained on: " + Abridged(untrained)});
}

}  // namespace

Json DataReport(const PreparedData& data, const Tokenizer& tokenizer) {
  const Totals totals = TotalsOf(EpochOf(data.sections));
  const Repeats repeats = CountRepeats(data.sections);
  const std::map<int, int> lengths = LengthPercentiles(data.sections, {0, 50, 90, 99, 100});
  const std::vector<int64_t> per_epoch = ExamplesPerEpoch(data.sections);
  Json sections;
  for (size_t i = 0; i < per_epoch.size(); ++i)
    sections.push_back(SectionReport(data.sections[i], per_epoch[i], tokenizer));
  return {{"examples", totals.examples},
          {"tokens", totals.tokens},
          {"supervised_tokens", totals.supervised_tokens},
          {"longest", totals.longest},
          {"lengths",
           {{"min", lengths.at(0)},
            {"p50", lengths.at(50)},
            {"p90", lengths.at(90)},
            {"p99", lengths.at(99)},
            {"max", lengths.at(100)}}},
          {"eval_examples", TotalsOf(HeldOutOf(data.sections)).examples},
          {"dropped", data.dropped},
          {"truncated", data.truncated},
          {"duplicates", repeats.duplicates},
          {"overlap", {{"examples", repeats.leaked_examples}, {"prompts", repeats.leaked_prompts}}},
          {"warnings", data.warnings},
          {"sections", sections},
          {"labels", ClassesOf(data.spec).empty() ? Json() : Json(ClassesOf(data.spec))},
          {"preview", Previews(data.sections, tokenizer)}};
}

std::vector<TableRow> DataRows(const Json& report) {
  const auto count = [&](const char* key) { return CountAt(report, key); };
  const auto length = [&](const char* key) { return CountAt(report["lengths"], key); };
  std::vector<TableRow> rows = {
      {"  examples", fmt::format("{} to train on, {} held out, {} dropped, {} truncated", count("examples"),
                                 count("eval_examples"), count("dropped"), count("truncated"))},
      {"  tokens", fmt::format("{}, of which {} supervised", count("tokens"), count("supervised_tokens"))},
      {"  lengths", fmt::format("{} to {} tokens; 50% have up to {}, 90% up to {}, 99% up to {}",
                                length("min"), length("max"), length("p50"), length("p90"), length("p99"))},
      {"  duplicates", fmt::format("{} examples repeat an earlier one", count("duplicates"))}};
  if (count("eval_examples") > 0) {
    rows.push_back(
        {"  overlap",
         fmt::format("{} held-out examples have a prompt that is trained on, and {} are trained on whole",
                     CountAt(report["overlap"], "prompts"), CountAt(report["overlap"], "examples"))});
  }
  for (const Json& warning : report["warnings"]) rows.push_back({"  warning", warning});
  int number = 0;
  for (const Json& section : report["sections"]) {
    if (report["sections"].size() > 1) {
      rows.push_back({fmt::format("  section {}", ++number),
                      fmt::format("{} examples, each seen {:.3g} times an epoch; {} held out",
                                  CountAt(section, "examples"),
                                  section["per_epoch"].get<double>() / section["examples"].get<double>(),
                                  CountAt(section, "eval_examples"))});
    }
    AddUnusedFieldRow(section, rows);
    AddClassRows(section, rows);
  }
  return rows;
}

Json RemoveChatTemplateSources(Json data) {
  if (data.is_object()) data.erase("chat_template_source");
  if (data.is_structured()) {
    for (Json& member : data) member = RemoveChatTemplateSources(std::move(member));
  }
  return data;
}

std::vector<TableRow> PreviewRows(const Json& report) {
  std::vector<TableRow> rows;
  for (const Json& preview : report["preview"]) {
    std::string marked;
    bool supervised = false;
    for (const Json& part : preview["parts"])
      marked +=
          std::exchange(supervised, !supervised) ? "«" + Shortened(part, 200) + "»" : Shortened(part, 200);
    if (preview.contains("label")) marked += " → «" + Shortened(preview["label"], 40) + "»";
    rows.push_back({"  example", marked});
  }
  return rows;
}

}  // namespace graft
