#include "datasets/prompts.h"

#include <algorithm>

#include "common/json.h"
#include "datasets/data_spec.h"
#include "datasets/text_reader.h"

namespace graft {

v1::DataSpec SectionToPrompt(const v1::DataSpec& spec, std::optional<int> number) {
  const std::vector<v1::DataSpec> sections = SectionsOf(spec);
  const auto describe = [](const v1::DataSpec& section) {
    const v1::Retrieval& retrieval = section.retrieve();
    const std::string retrieves =
        section.has_retrieve() ? " retrieving " + Dump({retrieval.k(), retrieval.from(), retrieval.passage()})
                               : "";
    if (HasLabels(section)) return Dump({InputTemplates(section), section.columns()}) + retrieves;
    return (section.has_prompt() ? Dump(section.prompt()) : "no template") +
           (section.chat() ? " in a chat" : "") +
           (section.has_chat_template() ? " with " + section.chat_template() : "") +
           (section.columns().empty() ? "" : " with the columns " + Dump(section.columns())) + retrieves;
  };
  const auto like_first = [&](const v1::DataSpec& section) {
    return describe(section) == describe(sections[0]);
  };
  if (!number && std::ranges::all_of(sections, like_first)) return sections[0];
  if (number && *number >= 1 && *number <= std::ssize(sections)) return sections[*number - 1];
  std::vector<std::string> choices;
  choices.reserve(sections.size());
  for (const v1::DataSpec& section : sections)
    choices.push_back(fmt::format("{} for {}", choices.size() + 1, describe(section)));
  throw InputError("choose the prompt of one of the adapter's data sections with --section: {}",
                   Join(choices, "; "));
}

std::optional<v1::DataSpec> FindChatSection(const v1::DataSpec& spec) {
  const std::vector<v1::DataSpec> sections = SectionsOf(spec);
  const auto found = std::ranges::find_if(sections, &v1::DataSpec::chat);
  return found == sections.end() ? std::nullopt : std::optional(*found);
}

void ReadInputs(const DataFile& file, RecordQuery query,
                const std::function<void(const std::string&)>& take_line, const RecordVisitor& take_record) {
  const std::string& name = file.name;
  bool found = false;
  const auto take = [&](size_t line, const auto& call) {
    found = true;
    At(fmt::format("{}:{}", name, line), call);
  };
  if (FileFormat(name) == ".txt") {
    ForEachLine(file,
                [&](const std::string& line, size_t number) { take(number, [&] { take_line(line); }); });
  } else {
    if (IsJsonFile(name)) query.columns.clear();
    ReadRecords(file, query, [&](const Record& record) { take(record.line, [&] { take_record(record); }); });
  }
  if (!found) throw InputError("{} holds no prompts", name);
}

Record RecordOfOne(const std::string& input, const FieldNames& fields) {
  if (fields.size() != 1) {
    throw InputError(
        "the adapter's input has {} fields ({}). Give --input a file of records that have them. A whole "
        "prompt to continue takes --raw.",
        fields.size(), Join(fields));
  }
  return {.values = {input}};
}

}  // namespace graft
