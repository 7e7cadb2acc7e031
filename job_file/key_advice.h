#pragma once

#include <string>
#include <vector>

namespace graft {

// The sentences that follow "unknown key" for `key`, in a mapping that takes `known_keys`. They give graft's
// equivalent of a key of PEFT, TRL, transformers or Axolotl, the section of a misplaced key, or a similar
// spelling.
std::string AdviseOnUnknownKey(const std::string& key, const std::vector<std::string>& known_keys);

}  // namespace graft
