#pragma once

#include <google/protobuf/message.h>
#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/error_list.h"

namespace graft {

// The fields of a message that a job file may set.
std::vector<std::string> ListKeys(const google::protobuf::Descriptor& schema);

// Reads one YAML file into Protobuf messages, whose fields are the keys that it allows. Every fault is an
// InputError that starts with the file's name and the line.
class YamlReader {
 public:
  struct Entry {
    std::string key;
    YAML::Node key_node, value;
  };

  explicit YamlReader(std::string file_name) : file_name_(std::move(file_name)) {}

  // Runs `read`, and records any InputError in errors(). It rethrows the error only if reading must stop.
  void ReadOrRecordError(const std::function<void()>& read) const;
  const ErrorList& errors() const { return errors_; }

  YAML::Node Parse(const std::string& text) const;
  std::string Place(const YAML::Node& node) const;

  // A mapping's entries, those that it merges with << first. `path` names the mapping in messages.
  std::vector<Entry> Entries(const YAML::Node& mapping, const std::string& path, int depth = 0) const;
  std::string Text(const YAML::Node& node, const std::string& path) const;
  template <typename Number>
  Number ReadNumber(const YAML::Node& node, const std::string& path) const;
  bool ReadFlag(const YAML::Node& node, const std::string& path) const;
  [[noreturn]] void RefuseKey(const Entry& entry, const std::string& path,
                              const std::vector<std::string>& known) const;

  // Sets the field that the entry names. A list replaces the old one, and null clears the field.
  void Read(const Entry& entry, const std::string& path, google::protobuf::Message& message) const;

 private:
  void ReadScalar(const YAML::Node& node, const std::string& path,
                  const google::protobuf::FieldDescriptor& field, google::protobuf::Message& message) const;

  std::string file_name_;
  mutable ErrorList errors_;
  mutable size_t read_bytes_ = 0;  // Aliases can make a small file endless.
};

}  // namespace graft
