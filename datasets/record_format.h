#pragma once

#include <optional>
#include <string>

#include "datasets/chat/chat_record.h"
#include "datasets/chat/chat_template.h"
#include "datasets/labelled_format.h"
#include "datasets/record_layouts.h"
#include "graft/v1/job.pb.h"

namespace graft {

// A record that would teach nothing, and that data.degenerate can drop.
class DegenerateRecordError : public InputError {
 public:
  using InputError::InputError;
};

// How a job's records become training examples: through its templates, or else by the kind of record that the
// file has. Everything throws InputError.
class RecordFormat {
 public:
  // `retriever` is null unless the spec has `retrieve`. `is_inferred` says that the job file has no
  // templates, even if an earlier file has put some in `spec`.
  RecordFormat(const v1::DataSpec& spec, bool is_inferred, Tokenizer& tokenizer, const Retriever* retriever);

  // What to read a file with.
  RecordQuery BuildQuery() const;

  // The spec, saying how a section that starts with `first` is read: with which templates, and whether as a
  // chat.
  v1::DataSpec InferSpec(const Record& first) const;
  void EnableChat() { spec_.set_chat(true); }

  // Appends one example, or several for a conversation whose earlier turns the chat template rewrites.
  // Returns the names of the record's fields that were not used.
  FieldNames Append(const Record& record, v1::Examples& examples);

 private:
  // Each is a JSON string, messages, or null if the layout has no such part.
  struct Parts {
    OrderedJson prompt, answer, rejected;
  };

  Parts ReadParts(const RecordLayout& layout, const Record& record) const;
  void SeparateImplicitPrompt(const Record& record, Parts& parts) const;
  void ReportDegenerate(std::string_view cause) const;
  void AppendTexts(const Parts& parts, v1::Examples& examples);
  void AppendCompletion(const OrderedJson& prompt, const std::string& answer, v1::Examples& examples);
  FieldNames AppendChat(const ChatRecord& record, const Parts& parts, v1::Examples& examples);
  void AppendConversation(const Conversation& conversation, v1::Examples& examples,
                          FieldNames& unused_fields);
  void AppendPair(const v1::Examples& both, v1::Examples& examples) const;

  v1::DataSpec spec_;
  bool is_inferred_;
  Tokenizer& tokenizer_;
  const Retriever* retriever_;
  std::vector<RecordLayout> layouts_;
  std::optional<LabelledFormat> labelled_;
  std::optional<ChatTemplate> chat_;  // Made on first use.
};

}  // namespace graft
