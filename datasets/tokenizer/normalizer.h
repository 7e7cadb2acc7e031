#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"

namespace graft {

// The `normalizer` of tokenizer.json. Everything throws InputError.
class Normalizer {
 public:
  explicit Normalizer(const Json& file);

  // Nothing is put in front of a text that `continues` another.
  std::string Apply(std::string_view text, bool continues) const;

 private:
  std::vector<std::function<std::string(std::string_view text, bool continues)>> steps_;
};

}  // namespace graft
