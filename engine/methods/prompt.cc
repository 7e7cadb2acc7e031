// Learned embeddings. Prompt tuning (Lester et al., 2021) puts them before the input. Gisting (Mu et al.,
// 2023) puts them after the instruction, of which they are then all that can be seen, and tunes the model to
// compress into them.

#include "engine/methods/virtual_tokens.h"

namespace graft {
namespace {

class SoftPrompt final : public Method {
 public:
  SoftPrompt(Layout& layout, v1::MethodSpec& spec, bool gist)
      : start_(layout.model, spec, gist ? 4 : 20), gist_(gist) {
    if (gist && !layout.model.causal)
      throw InputError("gist needs a decoder: an encoder's tokens all see each other");
    // Beside LoRA's matrices, embeddings need far larger steps.
    embeddings_ = layout.Declare(gist ? "gist_embeddings" : "prompt_embeddings", start_.count,
                                 layout.model.width, {.rate = gist ? 10.0F : 1.0F, .decays = false});
    layout.AddVirtualTokens(this, start_.count);
    layout.framing().gist = gist;
  }

  void Initialize(const Upkeep& upkeep) const override {
    std::vector<ops::RowMove> moves;
    for (const int32_t id : start_.Draw(upkeep.seed))
      moves.push_back({id, static_cast<int32_t>(moves.size())});
    const Matrix values = upkeep.Values(embeddings_);
    upkeep.device.Run(ops::MoveRows{upkeep.model.embedding(), moves, values});
    upkeep.device.Run(ops::Affine{.x = values, .scale = upkeep.model.spec().embedding_scale, .y = values});
  }

  Var Embeddings(Tape& tape, const Adapter& adapter) const override {
    return Read(tape, adapter.Exact(*embeddings_));
  }

  std::optional<Foreign> Export(const Exporting& exporting) const override {
    if (gist_) return std::nullopt;
    return Foreign{Foreign::Library::kPeft,
                   {{"peft_type", "PROMPT_TUNING"},
                    {"num_virtual_tokens", start_.count},
                    {"token_dim", exporting.model.width}},
                   {exporting.Whole("prompt_embeddings", embeddings_)}};
  }

 private:
  StartingTokens start_;
  bool gist_;
  const Slot* embeddings_;
};

}  // namespace

void AddPrompt(Layout& layout, v1::MethodSpec& spec) { layout.Add<SoftPrompt>(spec, false); }

void AddGist(Layout& layout, v1::MethodSpec& spec) {
  layout.Add<SoftPrompt>(spec, true);
  AddLora(layout, spec);
}

}  // namespace graft
