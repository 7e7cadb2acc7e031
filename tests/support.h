#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "common/error.h"
#include "common/files.h"
#include "common/relative_error.h"

namespace graft {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A bundle has the fixtures elsewhere, and says where.
inline Path Fixture(const std::string& name) {
  const std::string moved = Environment("GRAFT_FIXTURES");
  return Path(moved.empty() ? GRAFT_FIXTURES : moved) / name;
}

// The tiny models in tests/fixtures.
inline const std::vector<std::string>& Families() {
  static const std::vector<std::string> kFamilies = {
      "bert", "gemma3_text", "gpt2", "llama", "mistral", "openai-gpt", "phi3", "qwen2", "qwen3", "roberta"};
  return kFamilies;
}

// An empty folder that goes away with the test.
class TestFolder {
 public:
  TestFolder() : folder_(std::filesystem::temp_directory_path()) { create_directory(folder_.path()); }

  const Path& path() const { return folder_.path(); }
  Path operator/(const std::string& name) const { return path() / name; }

 private:
  TemporaryPath folder_;
};

// The message of the `Thrown` that `action` throws.
template <typename Thrown = InputError, typename Action>
std::string Refusal(Action action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "(nothing was refused)";
}

}  // namespace graft
