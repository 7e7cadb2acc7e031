#include "datasets/data_spec.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "datasets/file_tokenizer.h"
#include "datasets/labels.h"

namespace graft {
namespace {

constexpr int kDefaultBlockTokens = 1024;
constexpr int kChoiceLimit = 100;

bool HasPlainText(const v1::DataSpec& spec) {
  return std::ranges::any_of(spec.train(), [&](const std::string& name) { return IsPlainText(name, spec); });
}

// Fills in the templates of the section's task, and refuses those of other tasks.
void ResolveTemplates(v1::DataSpec& spec) {
  const std::string& task = spec.task();
  const bool labelled = HasLabels(spec);
  const auto allow = [&](std::string_view key, bool set, bool allowed, std::string_view tasks) {
    if (set && !allowed)
      throw InputError("data.{} is for {}. Set the job's task to match, or remove the key.", key, tasks);
  };
  allow("label", spec.has_label(), labelled, "the tasks classify, similarity and multiple_choice");
  const bool has_classes = task == "classify" || task == "similarity";
  allow("labels", !spec.labels().empty(), has_classes, "the tasks classify and similarity");
  allow("text_pair", spec.has_text_pair(), has_classes, "the tasks classify and similarity");
  allow("choices", !spec.choices().empty(), task == "multiple_choice", "the task multiple_choice");
  allow("chosen", spec.has_chosen(), task == "dpo", "the task dpo");
  allow("rejected", spec.has_rejected(), task == "dpo", "the task dpo");
  allow("prompt", spec.has_prompt(), !labelled, "sft and dpo: a task with labels reads data.text");
  allow("chat_template", spec.has_chat_template(), !labelled, "the tasks sft and dpo");
  allow("degenerate", spec.has_degenerate(), !labelled, "tasks without labels");
  allow("chat", spec.chat(), !labelled, "the tasks sft and dpo");
  allow("completion", spec.has_completion(), task.empty(), "the tasks sft and mlm");
  allow("text", spec.has_text(), task != "dpo", "tasks other than dpo, which reads data.prompt");
  v1::DataSpec usual;
  if (labelled) {
    usual.set_text("{text}");
    usual.set_label("{label}");
  }
  if (task == "similarity") usual.set_text_pair("{text_pair}");
  if (spec.has_chat_template()) usual.set_chat(true);
  // With no template at all, the layout of the records decides.
  if (task == "dpo" &&
      (spec.has_prompt() || spec.has_chosen() || spec.has_rejected() || spec.has_retrieve())) {
    usual.set_prompt("{prompt}");
    usual.set_chosen("{chosen}");
    usual.set_rejected("{rejected}");
  }
  usual.MergeFrom(spec);
  spec = usual;
  if (task == "multiple_choice" && (spec.choices_size() < 2 || spec.choices_size() > kChoiceLimit))
    throw InputError("data.choices must list between 2 and {} templates, such as [\"{{a}}\", \"{{b}}\"]",
                     kChoiceLimit);
}

void ResolveRetrieval(v1::DataSpec& spec) {
  constexpr int kRetrievedLimit = 100;
  v1::Retrieval& retrieval = *spec.mutable_retrieve();
  if (!retrieval.has_from()) throw InputError("data.retrieve.from is missing: name the file to search");
  if (!retrieval.has_k()) retrieval.set_k(3);
  if (retrieval.k() < 1 || retrieval.k() > kRetrievedLimit)
    throw InputError("data.retrieve.k must be between 1 and {}", kRetrievedLimit);
  if (!HasLabels(spec) && !spec.has_prompt())
    throw InputError("data.retrieve needs data.prompt and data.completion, or a task with labels");
  const auto among = [&](const auto& files) { return std::ranges::contains(files, retrieval.from()); };
  if (among(spec.eval()) || (among(spec.train()) && spec.has_eval_fraction() && spec.supervise_text()))
    throw InputError(
        "data.retrieve.from holds the held-out answers, which would flatter the scores. Name another file.");
}

void CheckSection(const v1::DataSpec& spec, int context) {
  const auto require = [](bool holds, std::string_view message) {
    if (!holds) throw InputError("{}", message);
  };
  require(!spec.train().empty(), "data.train is missing: name the file to train on");
  require(!spec.has_text() || (!spec.has_prompt() && !spec.has_completion()),
          "set either data.text, or data.prompt and data.completion, but not both");
  require(spec.has_prompt() == (spec.has_completion() || spec.has_chosen()),
          "data.prompt and data.completion go together. To train on every token, use data.text.");
  require(!spec.chat() || (!spec.has_text() && !HasPlainText(spec)),
          "data.chat needs a prompt and a completion, or conversations");
  require(spec.chat() || !spec.has_chat_template(), "data.chat_template has no effect if data.chat is false");
  require(!spec.has_degenerate() || spec.degenerate() == "error" || spec.degenerate() == "drop" ||
              spec.degenerate() == "keep",
          fmt::format("data.degenerate is \"{}\", and must be error, drop or keep", spec.degenerate()));
  require(spec.eval().empty() || !spec.has_eval_fraction(),
          "set either data.eval or data.eval_fraction, but not both");
  require(!spec.has_eval_fraction() || (spec.eval_fraction() > 0 && spec.eval_fraction() < 1),
          "data.eval_fraction must be between 0 and 1");
  require(!spec.has_limit() || spec.limit() > 0, "data.limit must be at least 1");
  require(!spec.has_eval_limit() || spec.eval_limit() > 0, "data.eval_limit must be at least 1");
  require(!spec.has_eval_limit() || !spec.eval().empty() || spec.has_eval_fraction(),
          "data.eval_limit needs data.eval or data.eval_fraction");
  require(!spec.has_weight() || (spec.weight() > 0 && std::isfinite(spec.weight())),
          "data.weight must be above 0");
  require(spec.mixture().empty(), "a mixture cannot hold another");
  require(spec.max_length() >= 2 && spec.max_length() <= context,
          fmt::format("data.max_length must be between 2 and the base's context, {}", context));
  require(spec.overlong() == "error" || spec.overlong() == "drop" || spec.overlong() == "truncate",
          fmt::format("data.overlong is \"{}\", and must be error, drop or truncate", spec.overlong()));
}

}  // namespace

std::vector<v1::DataSpec> SectionsOf(const v1::DataSpec& spec) {
  if (spec.mixture().empty()) return {spec};
  return {std::from_range, spec.mixture()};
}

std::vector<std::string> InputTemplates(const v1::DataSpec& section) {
  std::vector<std::string> templates = {HasLabels(section) ? section.text() : section.prompt()};
  if (section.has_text_pair()) templates.push_back(section.text_pair());
  templates.append_range(section.choices());
  return templates;
}

std::vector<std::string> FilesOf(const v1::DataSpec& spec) {
  std::vector<std::string> names;
  for (const v1::DataSpec& section : SectionsOf(spec)) {
    names.append_range(section.train());
    names.append_range(section.eval());
    if (section.has_chat_template()) names.push_back(section.chat_template());
    if (section.retrieve().has_from()) names.push_back(section.retrieve().from());
  }
  return names;
}

void ForEachSection(v1::DataSpec& spec, const std::function<void(v1::DataSpec& section)>& edit) {
  if (spec.mixture().empty()) edit(spec);
  for (int i = 0; i < spec.mixture_size(); ++i)
    At(fmt::format("data section {}", i + 1), [&] { edit(*spec.mutable_mixture(i)); });
}

void ResolveDataSpec(v1::DataSpec& spec, int context) {
  if (spec.has_weight())
    throw InputError("data.weight is for the sections of a mixture: make data a list of them");
  v1::DataSpec outside = spec;
  outside.clear_mixture();
  if (!spec.mixture().empty() && (outside.ByteSizeLong() > 0 || spec.mixture_size() > kSectionLimit))
    throw InputError("a mixture has at most {} sections, and no keys outside them", kSectionLimit);
  const bool weighted = std::ranges::any_of(spec.mixture(), &v1::DataSpec::has_weight);
  ForEachSection(spec, [&](v1::DataSpec& section) {
    ResolveTemplates(section);
    if (section.has_retrieve()) ResolveRetrieval(section);
    if (!spec.mixture().empty() && section.choices_size() != spec.mixture(0).choices_size())
      throw InputError("every section of a mixture must have the same number of data.choices");
    if (weighted && !section.has_weight()) section.set_weight(1);
    if (!section.has_overlong()) section.set_overlong("error");
    if (!section.has_max_length())
      section.set_max_length(HasPlainText(section) ? std::min(context, kDefaultBlockTokens) : context);
    CheckSection(section, context);
  });
}

}  // namespace graft
