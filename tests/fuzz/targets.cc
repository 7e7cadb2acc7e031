#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "checkpoints/safetensors.h"
#include "common/text.h"
#include "datasets/chat/chat_record.h"
#include "datasets/data_spec.h"
#include "datasets/jinja/jinja.h"
#include "datasets/template.h"
#include "datasets/tokenizer/tokenizer.h"
#include "job_file/parse.h"
#include "tests/datasets/memory_file.h"

namespace graft {
namespace {

void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

// A disk would be most of the time.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("fuzz", MFD_CLOEXEC)) {
    Require(write(descriptor_.number(), bytes.data(), bytes.size()) == std::ssize(bytes), "memory is free");
  }

  Path path() const { return fmt::format("/proc/self/fd/{}", descriptor_.number()); }

 private:
  Descriptor descriptor_;
};

void FuzzFieldTemplate(std::string_view source) {
  FieldNames layout;
  const Template parsed(source, layout);
  Record record;
  for (const std::string& field : layout) record.values.emplace_back("{" + field + "}");
  const auto without_braces = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == '{' || letter == '}'; });
    return text;
  };
  if (source.contains("|json}")) return;  // That suffix is not text.
  Require(without_braces(parsed.Render(record)) == without_braces(std::string(source)), "no text is lost");
}

void FuzzJinja(const std::string& source) {
  static const jinja::Value kVariables = jinja::Value::FromJson(OrderedJson::parse(R"({
      "messages": [{"role": "system", "content": " é "}, {"role": "user", "content": "a,b\n"},
                   {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f"}}]}],
      "tools": [{"z": [1.5, null, true, -9223372036854775808]}], "add_generation_prompt": true})"));
  const std::string text = jinja::Compile(source)(kVariables.As<jinja::Dict>());
  Require(Json(text).dump().size() > text.size(), "the output is UTF-8, or dump() throws");
}

// The first byte chooses the language.
void FuzzTemplates(std::string_view bytes) {
  const std::string source = DecodeText(std::string(bytes), "template");
  source.starts_with('$') ? FuzzFieldTemplate(source) : FuzzJinja(source);
}

// Bytes that start like a header get a true length in front, and some data behind.
void FuzzSafetensors(std::string_view bytes) {
  const uint64_t length = bytes.size();
  std::string whole(bytes);
  if (bytes.starts_with('{'))
    whole = std::string(AsBytes(std::span(&length, 1))) + whole + std::string(64, '<');
  const MemoryFile file(whole);
  Safetensors tensors;
  tensors.Add(file.path());
  for (const char* name : {"a", "b", "c"}) {
    const Shape* shape = tensors.FindShape(name);
    if (shape == nullptr) continue;
    double count = 1;
    for (const int64_t size : *shape) count *= static_cast<double>(size);
    std::vector<float> values(count >= 0 && count < 1e4 ? static_cast<size_t>(count) : 0);
    tensors.Read(name, 0, values);
    Require(std::ranges::all_of(*shape, [](int64_t size) { return size >= 0; }), "no size is negative");
  }
}

void FuzzJobFile(std::string_view bytes) {
  ParsedJobs parsed(std::string(bytes), "jobs.yaml");
  for (ParsedJobs::Job& job : parsed.jobs) ResolveDataSpec(*job.spec.mutable_data(), 100);
}

// The first byte chooses the format.
void FuzzRecords(std::string_view bytes) {
  const std::string name = bytes.starts_with('j') ? "a.json" : bytes.starts_with('c') ? "a.csv" : "a.tsv";
  RecordQuery query{.layouts = {{"messages"}, {"a", "b"}}, .optional_fields = GetOptionalChatFields()};
  if (bytes.starts_with('n')) query.columns = {"a", "b"};
  const auto read = [&](size_t piece_bytes) {
    std::vector<std::pair<size_t, decltype(Record::values)>> records;
    ReadRecords(InPieces(name, std::string(bytes.substr(bytes.empty() ? 0 : 1)), piece_bytes), query,
                [&](const Record& record) {
                  records.emplace_back(record.line, record.values);
                  if (record.layout != 0) return;
                  const OrderedJson messages = RequireMessages(record.values[0].value_or(""), "messages");
                  ChatRecord(record, RecordLayout::Kind::kConversation).BuildConversation(nullptr, messages);
                });
    return records;
  };
  const auto whole = read(kPieceBytes);
  try {
    Require(read(1 + bytes.size() % 5) == whole, "the size of the pieces changes no record");
  } catch (const InputError&) {
    Require(false, "the size of the pieces causes no fault");
  }
}

// tokenizer.json, and after a form feed more text to encode.
void FuzzTokenizer(std::string_view bytes) {
  const std::string_view file = bytes.substr(0, bytes.find('\f'));
  Tokenizer tokenizer(file, "{}", R"({"eos_token_id": 0})");
  const std::string text =
      "ab  Ab1 <s> é\u0323中\n" + DecodeText(std::string(bytes.substr(file.size())), "text");
  const std::vector<int32_t> ids = tokenizer.Encode(text);
  Require(tokenizer.Encode(text) == ids, "a word that is remembered has the same ids");
  tokenizer.Decode(ids);
  tokenizer.Encode(tokenizer.Defuse(text));
}

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets = {{"job_file", FuzzJobFile},
                                                             {"records", FuzzRecords},
                                                             {"safetensors", FuzzSafetensors},
                                                             {"tokenizer", FuzzTokenizer},
                                                             {"templates", FuzzTemplates}};
  return kTargets;
}

}  // namespace graft
