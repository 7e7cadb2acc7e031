#include "job_file/job_keys.h"

#include "common/error.h"
#include "common/text.h"
#include "datasets/data_spec.h"
#include "engine/methods/registry.h"

namespace graft {
namespace {

// One section, over those of the defaults that it is no rival to.
v1::DataSpec ReadSection(const YamlReader& reader, const std::vector<YamlReader::Entry>& entries,
                         v1::DataSpec data) {
  const auto sets = [&](std::string_view key) {
    return std::ranges::any_of(entries,
                               [&](const auto& entry) { return entry.key == key && !entry.value.IsNull(); });
  };
  if (sets("eval")) data.clear_eval_fraction();
  if (sets("eval_fraction")) data.clear_eval();
  if (sets("prompt") || sets("completion")) data.clear_text();
  if (sets("text")) data.clear_prompt();
  if (sets("text") || sets("chosen")) data.clear_completion();
  if (sets("completion") || sets("chosen")) {
    data.clear_label();
    data.clear_labels();
  }
  for (const YamlReader::Entry& entry : entries)
    reader.ReadOrRecordError([&] { reader.Read(entry, "data", data); });
  return data;
}

// A default section goes under each of the job's own. A default mixture gives way to them.
v1::DataSpec ReadData(const YamlReader& reader, const YAML::Node& node, v1::DataSpec defaults) {
  defaults.clear_mixture();
  if (!node.IsSequence()) return ReadSection(reader, reader.Entries(node, "data"), defaults);
  if (node.size() == 0 || node.size() > kSectionLimit ||
      node.size() * defaults.ByteSizeLong() > kExpandedLimitBytes) {
    throw InputError("{}: a mixture has between 1 and {} sections, of at most {} in all", reader.Place(node),
                     kSectionLimit, ByteSize(kExpandedLimitBytes));
  }
  v1::DataSpec data;
  for (const YAML::Node& section : node)
    *data.add_mixture() = ReadSection(reader, reader.Entries(section, "data"), defaults);
  return data;
}

void ReadMethodKey(const YamlReader& reader, const YamlReader::Entry& entry, v1::MethodSpec& method,
                   v1::JobSpec& job) {
  if (entry.key == "layers" || entry.key == "top_layers") {
    method.clear_layers();
    method.clear_top_layers();
  }
  if (entry.key == "continue_from" || entry.key == "init_from" || entry.key == "on_top_of") {
    reader.Read(entry, "", job);  // These may be written with the method, or with the job.
  } else if (entry.key == "layers" && entry.value.IsScalar()) {
    reader.Read({"top_layers", entry.key_node, entry.value}, "method", method);
  } else {
    reader.Read(entry, "method", method);
  }
}

void ReadMethod(const YamlReader& reader, const YAML::Node& node, v1::MethodSpec& method, v1::JobSpec& job) {
  if (node.IsScalar()) {
    method.set_type(node.Scalar());
    return;
  }
  for (const YamlReader::Entry& entry : reader.Entries(node, "method"))
    reader.ReadOrRecordError([&] { ReadMethodKey(reader, entry, method, job); });
}

// A job's own type replaces the default options too.
void ReadTask(const YamlReader& reader, const YamlReader::Entry& task, v1::JobSpec& spec) {
  const auto set_type = [&](const YAML::Node& node) {
    const std::string type = Lower(reader.Text(node, "task"));
    if (spec.has_task() && spec.task() != type) spec.clear_task_options();
    spec.set_task(type);
  };
  if (!task.value.IsMap()) {
    set_type(task.value);
    return;
  }
  const std::vector<YamlReader::Entry> entries = reader.Entries(task.value, "task");
  for (const YamlReader::Entry& entry : entries) {
    if (entry.key == "type") set_type(entry.value);
  }
  for (const YamlReader::Entry& entry : entries) {
    if (entry.key == "type") continue;
    reader.ReadOrRecordError([&] { reader.Read(entry, "task", *spec.mutable_task_options()); });
  }
}

void ReadJobKey(const YamlReader& reader, const YamlReader::Entry& entry, v1::JobSpec& spec) {
  if (entry.key == "data" && !entry.value.IsNull()) {
    *spec.mutable_data() = ReadData(reader, entry.value, spec.data());
  } else if (entry.key == "task" && !entry.value.IsNull()) {
    ReadTask(reader, entry, spec);
  } else if (entry.key == "method" && entry.value.IsSequence()) {
    if (entry.value.size() == 0 || entry.value.size() > kCombinedLimit)
      throw InputError("{}: a list of methods has between 1 and {}", reader.Place(entry.value),
                       kCombinedLimit);
    spec.clear_method();
    for (const YAML::Node& item : entry.value)
      ReadMethod(reader, item, *spec.mutable_method()->add_combined(), spec);
  } else if (entry.key == "method" && !entry.value.IsNull()) {
    spec.mutable_method()->clear_combined();
    ReadMethod(reader, entry.value, *spec.mutable_method(), spec);
  } else {
    reader.Read(entry, "", spec);
  }
}

}  // namespace

void ReadJob(const YamlReader& reader, std::span<const YamlReader::Entry> entries, v1::JobSpec& spec) {
  for (const YamlReader::Entry& entry : entries) {
    if (entry.key != "sweep") reader.ReadOrRecordError([&] { ReadJobKey(reader, entry, spec); });
  }
}

void ReadSetting(const YamlReader& reader, const YamlReader::Entry& setting, v1::JobSpec& spec) {
  const size_t dot = setting.key.rfind('.');
  const std::string section = setting.key.substr(0, dot);
  const YamlReader::Entry entry{setting.key.substr(dot + 1), setting.key_node, setting.value};
  if (dot == std::string::npos) {
    ReadJob(reader, std::span(&entry, 1), spec);
  } else if (section == "train") {
    if (entry.key == "steps") spec.mutable_train()->clear_epochs();
    if (entry.key == "epochs") spec.mutable_train()->clear_steps();
    reader.Read(entry, section, *spec.mutable_train());
  } else if (section == "method") {
    if (!spec.method().combined().empty())
      throw InputError("{}: the job has a list of methods, so {} is ambiguous. Sweep method as a whole.",
                       reader.Place(entry.key_node), setting.key);
    ReadMethodKey(reader, entry, *spec.mutable_method(), spec);
  } else if (section == "task") {
    entry.key == "type" ? ReadTask(reader, entry, spec)
                        : reader.Read(entry, section, *spec.mutable_task_options());
  } else if (section == "data" || section == "data.retrieve") {
    ForEachSection(*spec.mutable_data(), [&](v1::DataSpec& data) {
      if (section == "data") {
        data = ReadSection(reader, {entry}, data);
      } else {
        reader.Read(entry, section, *data.mutable_retrieve());
      }
    });
  } else {
    reader.RefuseKey({section, entry.key_node}, "a sweep",
                     {"data", "data.retrieve", "method", "task", "train"});
  }
}

v1::JobSpec DefaultsFor(const v1::JobSpec& own, v1::JobSpec defaults) {
  if (own.train().has_steps()) defaults.mutable_train()->clear_epochs();
  if (own.train().has_epochs()) defaults.mutable_train()->clear_steps();
  if (!own.method().has_type()) return defaults;
  if (defaults.method().has_type() && Lower(own.method().type()) != Lower(defaults.method().type()))
    defaults.clear_method();
  if (!defaults.method().has_type()) KeepOptionsOf(own.method().type(), *defaults.mutable_method());
  return defaults;
}

void KeepOptionsOf(const std::string& type, v1::MethodSpec& method) {
  const auto kind = std::ranges::find(MethodKinds(), Lower(type), &MethodKind::type);
  if (kind != MethodKinds().end()) method = OptionsFor(*kind, method);
}

}  // namespace graft
