#pragma once

#include "datasets/tokenizer/tokenizer.h"
#include "tests/support.h"

namespace graft {

inline Tokenizer TinyTokenizer(const std::string& family) {
  const Path folder = Fixture(family);
  return {ReadFile(folder / "tokenizer.json"), ReadFile(folder / "tokenizer_config.json"),
          ReadFile(folder / "config.json")};
}

// One of tests/fixtures/tokenizers. As with the real ones, BERT's and GPT-1's settings name no end token.
inline Tokenizer TokenizerOfKind(const std::string& kind) {
  const bool named = !kind.starts_with("bert") && kind != "gpt1";
  return {ReadFile(Fixture("tokenizers") / (kind + ".json")), named ? R"({"eos_token": "</s>"})" : "{}",
          "{}"};
}

}  // namespace graft
