#pragma once

#include <vector>

#include "datasets/labels.h"
#include "datasets/retriever.h"
#include "datasets/tokenizer/tokenizer.h"

namespace graft {

// How the records of a task with labels become sequences (Radford et al., 2018). On a decoder each is
// `start text delimiter text extract`, with learned tokens. An encoder uses its own start and closing tokens.
// Everything throws InputError.
class LabelledFormat {
 public:
  LabelledFormat(const v1::DataSpec& spec, Tokenizer& tokenizer, const Retriever* retriever);

  // What Append needs of a record, and the start of that which AppendInput needs.
  const FieldNames& fields() const { return fields_; }
  const FieldNames& input_fields() const { return input_fields_; }

  void Append(const Record& record, v1::Examples& examples);
  // For predicting: its label is 0.
  void AppendInput(const Record& record, v1::Examples& examples, float label = 0);

 private:
  std::vector<int32_t> Encode(const Template& text, const Record& record, const std::string& passages = "");
  // The parts, one after another, as an example that is supervised if the spec asks.
  v1::Examples Joined(std::initializer_list<std::vector<int32_t>> parts, bool starts_sequence) const;

  v1::DataSpec spec_;
  Tokenizer& tokenizer_;
  const Retriever* retriever_;
  FieldNames fields_, input_fields_;
  std::vector<Template> texts_;  // The text, and then its pair or the choices.
  std::optional<Template> label_;
  LabelReader labels_;
  std::vector<int32_t> start_, delimiter_, extract_;
};

}  // namespace graft
