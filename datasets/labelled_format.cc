#include "datasets/labelled_format.h"

#include "common/text.h"
#include "datasets/examples.h"

namespace graft {

LabelledFormat::LabelledFormat(const v1::DataSpec& spec, Tokenizer& tokenizer, const Retriever* retriever)
    : spec_(spec),
      tokenizer_(tokenizer),
      retriever_(retriever),
      labels_(spec),
      start_(tokenizer.start_tokens().begin(), tokenizer.start_tokens().end()) {
  At("data.text", [&] { texts_.emplace_back(spec.text(), fields_); });
  if (spec.has_text_pair()) At("data.text_pair", [&] { texts_.emplace_back(spec.text_pair(), fields_); });
  for (const std::string& choice : spec.choices())
    At("data.choices", [&] { texts_.emplace_back(choice, fields_); });
  input_fields_ = fields_;
  if (fields_.empty())
    throw InputError("the templates name no field of the file. Put a column's name in braces: \"{{name}}\".");
  At("data.label", [&] { label_.emplace(spec.label(), fields_); });

  if (tokenizer.closes_sequences()) {
    delimiter_ = extract_ = {tokenizer.end_token()};
  } else {
    start_.push_back(kStartToken);
    delimiter_ = {kDelimiterToken};
    extract_ = {kExtractToken};
  }
}

std::vector<int32_t> LabelledFormat::Encode(const Template& text, const Record& record,
                                            const std::string& passages) {
  std::vector<int32_t> ids = tokenizer_.Encode(passages + text.Render(record));
  ids.erase(ids.begin(), ids.begin() + std::ssize(tokenizer_.start_tokens()));
  if (tokenizer_.closes_sequences() && !ids.empty() && ids.back() == tokenizer_.end_token()) ids.pop_back();
  return ids;
}

v1::Examples LabelledFormat::Joined(std::initializer_list<std::vector<int32_t>> parts,
                                    bool starts_sequence) const {
  v1::Examples joined;
  for (const std::vector<int32_t>& part : parts) {
    for (const int32_t id : part) {
      const bool first = starts_sequence && joined.ids().empty();
      joined.add_supervised(spec_.supervise_text() && !first && !IsLearned(id));
      joined.add_ids(id);
    }
  }
  joined.add_ends(joined.ids_size());
  return joined;
}

void LabelledFormat::Append(const Record& record, v1::Examples& examples) {
  for (const Template& text : texts_) text.RequireNoMessages(record);
  AppendInput(record, examples, labels_.Read(label_->Render(record)));
}

void LabelledFormat::AppendInput(const Record& record, v1::Examples& examples, float label) {
  const auto begin = [&](std::initializer_list<std::vector<int32_t>> parts) {
    graft::Append(ExampleAt(Joined(parts, true), 0), examples);
  };
  const auto branch = [&](std::initializer_list<std::vector<int32_t>> parts, bool starts_sequence) {
    AddBranch(ExampleAt(Joined(parts, starts_sequence), 0), examples);
  };
  const std::vector<int32_t> text =
      Encode(texts_[0], record, retriever_ == nullptr ? "" : retriever_->PassagesFor(record));
  if (spec_.task() == "multiple_choice") {
    begin({start_, text, delimiter_});
    for (size_t i = 1; i < texts_.size(); ++i) {
      if (Trim(texts_[i].Render(record)).empty())
        throw InputError("choice {} is empty, counting from 0", i - 1);
      branch({Encode(texts_[i], record), extract_}, false);
    }
  } else if (spec_.task() == "similarity") {
    const std::vector<int32_t> pair = Encode(texts_[1], record);
    begin({});
    branch({start_, text, delimiter_, pair, extract_}, true);
    branch({start_, pair, delimiter_, text, extract_}, true);
  } else if (spec_.has_text_pair()) {
    begin({start_, text, delimiter_, Encode(texts_[1], record), extract_});
  } else {
    begin({start_, text, extract_});
  }
  examples.add_labels(label);
}

}  // namespace graft
