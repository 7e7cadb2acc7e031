#include "cli/job_file.h"

#include <glob.h>
#include <unistd.h>

#include <set>

#include "cli/adapter_file.h"
#include "common/error.h"
#include "common/text.h"
#include "datasets/data_spec.h"

namespace graft {
namespace {

// What `pattern` matches from `folder`, with the folder left off again.
std::set<std::string> Glob(const std::string& folder, const std::string& pattern) {
  if (pattern.contains("**"))
    throw InputError("{}: ** is not supported. List a glob for each depth, such as [a/*.csv, a/*/*.csv].",
                     pattern);
  std::string literal_folder;
  for (const char letter : folder) literal_folder.append(letter == '/' ? "" : "\\") += letter;
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  // A folder that cannot be listed must not pass for an empty one.
  const auto stops = [](const char*, int cause) { return cause == ENOENT || cause == ENOTDIR ? 0 : 1; };
  const int status = glob((literal_folder + pattern).c_str(), GLOB_NOSORT, stops, &found);
  if (status == GLOB_NOMATCH) throw InputError("no file matches {}{}", folder, pattern);
  if (status != 0) throw InputError("cannot list the folders of {}{}", folder, pattern);
  std::set<std::string> names;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) names.emplace(path + folder.size());
  return names;
}

}  // namespace

JobFile::JobFile(const Path& path, const std::string& base_override)
    : ParsedJobs(ReadFile(path, kJobFileLimitBytes), path), folder(path.parent_path()) {
  base = base_override.empty() ? LocateBase(base) : base_override;
  if (base.empty())
    throw InputError("{}: base is missing: give a hub id or a folder, here or with --base", path.string());
}

std::string JobFile::LocateBase(const std::string& name) const {
  return !name.empty() && is_directory(Locate(name)) ? Locate(name).string() : name;
}

Path JobFile::Locate(const std::string& name) const {
  return name.starts_with("~/") ? Path(Environment("HOME")) / name.substr(2) : folder / name;
}

std::vector<std::string> JobFile::Matches(const std::string& name) const {
  if (name.find_first_of("*?[") == std::string::npos || access(Locate(name).c_str(), F_OK) == 0)
    return {name};
  const std::string start = name.starts_with("~/") ? "~/" : name.starts_with('/') ? "/" : "";
  std::vector<std::string> names;
  for (const std::string& rest : Glob(Locate(start), name.substr(start.size())))
    names.push_back(start + rest);
  return names;
}

v1::DataSpec JobFile::WithGlobsExpanded(v1::DataSpec data) const {
  ForEachSection(data, [&](v1::DataSpec& section) {
    if (section.retrieve().has_from())
      section.mutable_retrieve()->set_location(
          DecodeText(weakly_canonical(absolute(Locate(section.retrieve().from()))), "a file's name"));
    for (auto* names : {section.mutable_train(), section.mutable_eval()}) {
      std::set<Path> taken;
      for (const std::string& pattern : std::exchange(*names, {})) {
        for (const std::string& name : Matches(pattern)) {
          if (!taken.insert(Locate(name).lexically_normal()).second)
            throw InputError("{} is listed twice. To see it more often, give it a section and a weight.",
                             name);
          *names->Add() = DecodeText(name, "a file's name");
        }
      }
    }
  });
  return data;
}

bool JobFile::IsAdapterFile(const std::string& source) const {
  return graft::IsAdapterFile(source, Locate(source));
}

}  // namespace graft
