#include <deque>

#include "common/sha256.h"
#include "common/text.h"
#include "datasets/prompt_format.h"
#include "datasets/prompts.h"
#include "engine/generate.h"
#include "engine/inference.h"
#include "engine/tasks/labelled.h"
#include "evaluation/query.h"

namespace graft {
namespace {

// Unless another file is asked for, it must be the very one that the adapter was trained with.
DataFile PassageFile(const v1::Query::Generation& asked, const v1::Retrieval& retrieval,
                     const FileFinder& find) {
  if (!asked.retrieve_from().empty())
    return DataFile::OnDisk(find(asked.retrieve_from()), asked.retrieve_from());
  const Path path = find(retrieval.location());
  if (!is_regular_file(path) || HashFile(path) != retrieval.hash()) {
    throw InputError(
        "the adapter retrieves from {}, which has moved or changed since it was trained. Name the file with "
        "--retrieve-from.",
        retrieval.location());
  }
  return DataFile::OnDisk(path, retrieval.from());
}

Decoding DecodingOf(const v1::Query::Generation& asked) {
  return {asked.max_new_tokens(), asked.temperature(),    asked.top_k(),          asked.top_p(),
          asked.beams(),          asked.length_penalty(), asked.no_repeat_ngram()};
}

// One adapter or the bare base, with the inputs as it wants them. They are all checked before any weights
// load.
class Respondent {
 public:
  Respondent(const v1::Query::Generation& asked, std::string adapter_name, const Checkpoint& checkpoint,
             const QueryInputs& inputs, Tokenizer& tokenizer)
      : name(std::move(adapter_name)),
        asked_(asked),
        checkpoint_(checkpoint),
        find_(inputs.find),
        model_(inputs.base.spec()),
        tokenizer_(tokenizer),
        applies_(!name.empty() && !asked.without_adapter()),
        context_(ContextOf(applies_ ? &checkpoint_ : nullptr, model_)) {
    const v1::DataSpec data = SelectPromptSpec(asked, checkpoint_.job.spec().data());
    if (classifies() && (asked.raw() || asked.chat() || !applies_))
      throw InputError(
          "{} is a classifier, which takes none of --raw, --chat and --without-adapter. graft eval compares "
          "it with "
          "the base.",
          name);
    if (!classifies() && !model_.causal)
      throw InputError("{} is an encoder, which cannot continue a text", inputs.base.files().base().name());
    if (!data.has_retrieve() && !asked.retrieve_from().empty())
      throw InputError("--retrieve-from is for an adapter that was trained with data.retrieve");
    std::optional<Retriever> retriever;
    if (data.has_retrieve()) retriever.emplace(data, PassageFile(asked, data.retrieve(), find_));
    const Retriever* passages = retriever ? &*retriever : nullptr;
    classifies() ? ReadTextsToLabel(data, passages) : ReadPrompts(data, passages);
  }

  bool classifies() const { return HasLabels(checkpoint_.job.spec().task()); }

  void Load(Executor& executor) {
    if (applies_) adapter_.emplace(executor.device(), executor.model(), checkpoint_);
    for (Request& request : requests) request.adapter = applies_ ? &*adapter_ : nullptr;
  }

  // A label and every answer's probability, or a score, for each input.
  std::vector<Json> Classify(Executor& executor) const {
    const int answers = AnswersOf(checkpoint_.job.spec());
    const std::vector<std::string> classes = ClassesOf(checkpoint_.job.spec().data());
    const auto answer = [&](size_t index) {
      return classes.empty() ? std::to_string(index) : classes[index];
    };
    std::vector<Json> results;
    ForEachOutput(executor, &*adapter_, examples_, [&](const Example&, const Outputs& outputs) {
      const std::vector<double> predicted = Predict(outputs.scores, answers);
      if (!std::isfinite(predicted[0])) throw Error("the model's scores are not finite");
      Json& result = results.emplace_back(Json{{"prompt", prompts[results.size()]}});
      if (answers == 0) {
        result.update({{"text", fmt::format("{:.4g}", predicted[0])}, {"score", predicted[0]}});
        return;
      }
      result["text"] = result["label"] = answer(std::ranges::max_element(predicted) - predicted.begin());
      for (int i = 0; i < answers; ++i) result["probabilities"][answer(i)] = std::exp(predicted[i]);
    });
    return results;
  }

  std::string name;
  std::vector<std::string> prompts;
  std::vector<Request> requests;  // Empty for a classifier.

 private:
  void ForEachInput(const RecordQuery& query, const std::function<void(const std::string&)>& take_text,
                    const RecordVisitor& take_record) const {
    if (!asked_.has_prompt()) {
      ReadInputs(DataFile::OnDisk(find_(asked_.input()), asked_.input()), query, take_text, take_record);
      return;
    }
    At("--prompt", [&] { take_text(asked_.prompt()); });
  }

  void ReadPrompts(const v1::DataSpec& data, const Retriever* retriever) {
    PromptFormat format(data, tokenizer_, retriever);
    const auto add = [&](const auto& input) {
      auto [text, ids] = format.Format(input);
      prompts.push_back(std::move(text));
      RequireReadable({ids}, context_, model_);
      requests.push_back({.prompt = std::move(ids),
                          .end_tokens = {std::from_range, tokenizer_.end_tokens()},
                          .key = Mix(asked_.seed(), requests.size())});
    };
    ForEachInput(format.BuildQuery(), add, add);
  }

  void ReadTextsToLabel(v1::DataSpec data, const Retriever* retriever) {
    data.clear_supervise_text();
    LabelledFormat format(data, tokenizer_, retriever);
    const auto add = [&](const Record& record) {
      format.AppendInput(record, examples_);
      RequireReadable(ExampleAt(examples_, CountOf(examples_) - 1), context_, model_);
      std::vector<std::string> texts;
      texts.reserve(record.values.size());
      for (const std::optional<std::string>& value : record.values) texts.push_back(value.value_or(""));
      prompts.push_back(Join(texts, "\t"));
    };
    ForEachInput(
        {{format.input_fields()}, {std::from_range, data.columns()}},
        [&](const std::string& text) { add(RecordOfOne(text, format.input_fields())); }, add);
  }

  const v1::Query::Generation& asked_;
  const Checkpoint& checkpoint_;
  const FileFinder& find_;
  const ModelSpec& model_;
  Tokenizer& tokenizer_;
  bool applies_;
  int context_;
  v1::Examples examples_;
  std::optional<Adapter> adapter_;
};

}  // namespace

Json AnswerGeneration(const v1::Query& query, const QueryInputs& inputs) {
  const v1::Query::Generation& asked = query.generation();
  Tokenizer tokenizer = TokenizerOf(inputs.base);
  const Checkpoint none;
  std::deque<Respondent> respondents;
  if (inputs.adapters.empty()) respondents.emplace_back(asked, "", none, inputs, tokenizer);
  for (int i = 0; i < query.adapters_size(); ++i)
    respondents.emplace_back(asked, query.adapters(i), inputs.adapters[i], inputs, tokenizer);

  Executor& executor = inputs.load();
  std::vector<Request> requests;
  for (Respondent& respondent : respondents) {
    respondent.Load(executor);
    std::ranges::copy(respondent.requests, std::back_inserter(requests));
  }

  Json outputs = Json::array();
  auto speaker = respondents.begin();
  size_t index = 0;  // Among the speaker's requests.
  const auto emit = [&](Json output) {
    if (!speaker->name.empty()) output["adapter"] = speaker->name;
    if (inputs.on_output) inputs.on_output(output);
    outputs.push_back(std::move(output));
  };
  const auto find_next_writer = [&] {
    for (; speaker != respondents.end() && index == speaker->requests.size(); ++speaker, index = 0) {
      if (speaker->classifies()) std::ranges::for_each(speaker->Classify(executor), emit);
    }
  };
  size_t shown = 0;
  const TokenWatcher stream = [&](std::span<const int32_t> ids) {
    if (!inputs.on_text || requests.size() > 1) return true;
    const std::optional<int32_t> after = shown == 0 ? std::nullopt : std::optional(ids[shown - 1]);
    inputs.on_text(tokenizer.Decode(ids.subspan(std::exchange(shown, ids.size())), after));
    return true;
  };
  find_next_writer();
  Generate(executor, requests, DecodingOf(asked), stream, [&](const Continuation& continuation) {
    stream(continuation.ids);
    const std::string& prompt = speaker->prompts[index];
    emit({{"prompt", prompt},
          {"text", tokenizer.Decode(continuation.ids)},
          {"full_text", prompt + tokenizer.Decode(continuation.ids, speaker->requests[index].prompt.back())},
          {"ids", continuation.ids},
          {"stopped", continuation.stopped}});
    ++index;
    find_next_writer();
  });
  return {{"outputs", outputs}};
}

}  // namespace graft
