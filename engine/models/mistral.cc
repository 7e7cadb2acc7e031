#include "engine/models/families.h"

namespace graft {

ModelSpec MistralSpec(const Json& given) {
  const Json config = WithDefaults(
      given, {{"max_position_embeddings", 131072}, {"num_key_value_heads", 8}, {"sliding_window", 4096}});
  if (!ValueOr(config, "layer_types", Json()).is_null())
    throw InputError("layer_types is not supported for Mistral");
  ModelSpec spec = LlamaLikeSpec(config, {});
  for (LayerSpec& layer : spec.layers) layer.shape.window = SlidingWindow(config);
  return spec;
}

}  // namespace graft
