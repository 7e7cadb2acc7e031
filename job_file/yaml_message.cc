#include "job_file/yaml_message.h"

#include <yaml-cpp/eventhandler.h>

#include <charconv>
#include <cmath>
#include <set>
#include <sstream>

#include "common/error.h"
#include "common/text.h"
#include "job_file/key_advice.h"

namespace graft {

using google::protobuf::FieldDescriptor;

namespace {

constexpr size_t kReadLimitBytes = 256'000'000;

// At a stray comma, yaml-cpp starts empty documents without end, and LoadAll would fill the memory with them.
class EndlessDocumentGuard final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    constexpr int kDocumentLimit = 16;
    if (++documents_ > kDocumentLimit)
      throw YAML::ParserException(mark, "a stray comma, or too many documents");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
  }
  void OnMapEnd() override {}

 private:
  int documents_ = 0;
};

bool IsKey(const FieldDescriptor* field) {
  // A list of messages has no key of its own: the caller reads it, as it does a mixture's sections.
  static const std::set<std::string> kImplied = {"graft.v1.DataSpec.chat_template_source",
                                                 "graft.v1.DataSpec.supervise_text",
                                                 "graft.v1.DataSpec.task",
                                                 "graft.v1.JobSpec.task_options",
                                                 "graft.v1.Retrieval.hash",
                                                 "graft.v1.Retrieval.location"};
  return field != nullptr && !kImplied.contains(field->full_name()) &&
         (!field->is_repeated() || field->message_type() == nullptr);
}

}  // namespace

std::vector<std::string> ListKeys(const google::protobuf::Descriptor& schema) {
  std::vector<std::string> keys;
  for (int i = 0; i < schema.field_count(); ++i) {
    if (IsKey(schema.field(i))) keys.push_back(schema.field(i)->name());
  }
  return keys;
}

void YamlReader::ReadOrRecordError(const std::function<void()>& read) const {
  try {
    read();
  } catch (const InputError& error) {
    errors_.Add(error.what());
    if (errors_.IsFull() || read_bytes_ > kReadLimitBytes) throw;
  }
}

YAML::Node YamlReader::Parse(const std::string& text) const {
  try {
    std::istringstream stream(text);
    EndlessDocumentGuard guard;
    for (YAML::Parser parser(stream); parser.HandleNextDocument(guard);) continue;
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.empty()) throw InputError("{} is empty", file_name_);
    if (documents.size() > 1)
      throw InputError("{}: a second document starts here, and a job file is one", Place(documents[1]));
    return documents[0];
  } catch (const YAML::Exception& error) {
    throw InputError("{}:{}: this is not valid YAML: {}. {}", file_name_, error.mark.line + 1, error.msg,
                     text.contains("\u00A0")
                         ? "The file has no-break spaces (U+00A0), which YAML does not read as spaces."
                         : "Indent with spaces, and put templates in quotes.");
  }
}

std::string YamlReader::Place(const YAML::Node& node) const {
  return fmt::format("{}:{}", file_name_, node.Mark().line + 1);
}

std::vector<YamlReader::Entry> YamlReader::Entries(const YAML::Node& mapping, const std::string& path,
                                                   int depth) const {
  constexpr int kMergeLimit = 4;  // In depth and in breadth: an alias can lead back to itself.
  if (!mapping.IsMap()) throw InputError("{}: {} must be a mapping of keys to values", Place(mapping), path);
  std::vector<Entry> merged;
  std::vector<Entry> own;
  std::set<std::string> keys;
  for (const auto& item : mapping) {
    const std::string key = Text(item.first, "a key of " + path);
    if (!keys.insert(key).second)
      throw InputError("{}: {} has the key \"{}\" twice", Place(item.first), path, key);
    if (key != "<<") {
      own.push_back({key, item.first, item.second});
      continue;
    }
    const auto sources =
        item.second.IsSequence() ? item.second.as<std::vector<YAML::Node>>() : std::vector{item.second};
    if (depth >= kMergeLimit || sources.size() > kMergeLimit)
      throw InputError("{}: too many merges with <<", Place(item.first));
    for (const YAML::Node& source : sources)
      std::ranges::copy(Entries(source, path, depth + 1), std::back_inserter(merged));
  }
  // Own keys win, then earlier sources. Nodes are copied and never assigned, which would change what they
  // refer to.
  std::vector<Entry> entries;
  std::ranges::copy_if(merged, std::back_inserter(entries),
                       [&](const Entry& entry) { return keys.insert(entry.key).second; });
  std::ranges::copy(own, std::back_inserter(entries));
  return entries;
}

std::string YamlReader::Text(const YAML::Node& node, const std::string& path) const {
  if (node.IsScalar()) {
    read_bytes_ += sizeof(std::string) + node.Scalar().size();
    if (read_bytes_ > kReadLimitBytes)
      throw InputError("{}: with its aliases written out, the file is too large", Place(node));
    return node.Scalar();
  }
  throw InputError("{}: {} must be text.{}", Place(node), path,
                   node.IsMap() ? " Put a template in quotes: \"{field}\"." : "");
}

void YamlReader::RefuseKey(const Entry& entry, const std::string& path,
                           const std::vector<std::string>& known) const {
  throw InputError("{}: unknown key \"{}\" in {}. {}", Place(entry.key_node), entry.key, path,
                   AdviseOnUnknownKey(entry.key, known));
}

template <typename Number>
Number YamlReader::ReadNumber(const YAML::Node& node, const std::string& path) const {
  const std::string text = node.IsScalar() ? node.Scalar() : "";
  double value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  constexpr bool kWhole = std::is_integral_v<Number>;
  using Limits = std::numeric_limits<Number>;
  if (fault != std::errc() || end != text.data() + text.size() || !std::isfinite(value) ||
      (kWhole && value != std::floor(value))) {
    throw InputError("{}: {} must be a {}number, and is \"{:.40}\"", Place(node), path,
                     kWhole ? "whole " : "", YAML::Dump(node.IsScalar() ? node : YAML::Node(node.Type())));
  }
  if (value < Limits::lowest() || value > Limits::max()) {
    throw InputError("{}: {} must be between {} and {}", Place(node), path, Limits::lowest(), Limits::max());
  }
  return static_cast<Number>(value);
}

template int32_t YamlReader::ReadNumber(const YAML::Node&, const std::string&) const;
template double YamlReader::ReadNumber(const YAML::Node&, const std::string&) const;

bool YamlReader::ReadFlag(const YAML::Node& node, const std::string& path) const {
  bool flag = false;
  if (!YAML::convert<bool>::decode(node, flag))
    throw InputError("{}: {} must be true or false", Place(node), path);
  return flag;
}

void YamlReader::ReadScalar(const YAML::Node& node, const std::string& path, const FieldDescriptor& field,
                            google::protobuf::Message& message) const {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      field.is_repeated() ? fields.AddInt32(&message, &field, ReadNumber<int32_t>(node, path))
                          : fields.SetInt32(&message, &field, ReadNumber<int32_t>(node, path));
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      fields.SetUInt32(&message, &field, ReadNumber<uint32_t>(node, path));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      fields.SetDouble(&message, &field, ReadNumber<double>(node, path));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      fields.SetBool(&message, &field, ReadFlag(node, path));
      break;
    default:
      field.is_repeated() ? fields.AddString(&message, &field, Text(node, path))
                          : fields.SetString(&message, &field, Text(node, path));
  }
}

void YamlReader::Read(const Entry& entry, const std::string& path, google::protobuf::Message& message) const {
  const google::protobuf::Descriptor& schema = *message.GetDescriptor();
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const FieldDescriptor* field = schema.FindFieldByName(entry.key);
  if (!IsKey(field)) RefuseKey(entry, path.empty() ? "a job" : path, ListKeys(schema));
  const std::string inner = path.empty() ? entry.key : path + "." + entry.key;
  if (entry.value.IsNull() || field->is_repeated()) fields.ClearField(&message, field);
  if (entry.value.IsNull()) return;
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    google::protobuf::Message& part = *fields.MutableMessage(&message, field);
    for (const Entry& child : Entries(entry.value, inner))
      ReadOrRecordError([&] { Read(child, inner, part); });
  } else if (!field->is_repeated() || !entry.value.IsSequence()) {
    ReadScalar(entry.value, inner, *field, message);
  } else {
    if (entry.value.size() == 0) throw InputError("{}: {} is an empty list", Place(entry.value), inner);
    for (const YAML::Node& item : entry.value) ReadScalar(item, inner, *field, message);
  }
}

}  // namespace graft
