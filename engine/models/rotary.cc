#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/models/families.h"

namespace graft {
namespace {

// Long wavelengths are stretched by the factor, short ones are kept, and those between are blended.
double Llama3Frequency(double frequency, const Json& scaling) {
  const double low = scaling.at("low_freq_factor");
  const double high = scaling.at("high_freq_factor");
  const double turns =
      scaling.at("original_max_position_embeddings").get<double>() * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return frequency * (kept + (1 - kept) / scaling.at("factor").get<double>());
}

// LongRoPE has other factors for sequences past the original context, which graft therefore does not take.
void ApplyShortFactors(const Json& config, const Json& scaling, RotarySpec& rotary) {
  const char* key = "original_max_position_embeddings";
  rotary.reach = ConfigSize(config.contains(key) ? config : scaling, key);
  const double stretch =
      ValueOr(scaling, "factor", config.at("max_position_embeddings").get<double>() / rotary.reach);
  rotary.amplitude = static_cast<float>(ValueOr(
      scaling, "attention_factor", std::sqrt(1 + std::log(std::max(stretch, 1.0)) / std::log(rotary.reach))));
  for (size_t i = 0; i < rotary.frequencies.size(); ++i)
    rotary.frequencies[i] /= scaling.at("short_factor").at(i).get<float>();
}

}  // namespace

RotarySpec ParseRotary(const Json& config, int head_size) {
  // transformers 4 writes rope_scaling and rope_theta; transformers 5 puts both in rope_parameters.
  const Json rope = ValueOr(config, "rope_scaling", ValueOr(config, "rope_parameters", Json::object()));
  const double theta = ValueOr(rope, "rope_theta", ValueOr(config, "rope_theta", 10000.0));
  const std::string type = ValueOr(rope, "rope_type", ValueOr<std::string>(rope, "type", "default"));
  if (type != "default" && type != "linear" && type != "llama3" && type != "longrope") {
    throw InputError(
        "the rotary scaling \"{}\" is not supported. The supported kinds: default, linear, llama3, longrope.",
        type);
  }
  RequireSetting(config, "partial_rotary_factor", {1});
  RequireSetting(rope, "partial_rotary_factor", {1});
  if (head_size % 2 != 0) throw InputError("rotary positions need an even head size");

  RotarySpec rotary;
  for (int i = 0; i < head_size; i += 2) {
    double frequency = std::pow(theta, -static_cast<double>(i) / head_size);
    if (type == "linear") frequency /= rope.at("factor").get<double>();
    if (type == "llama3") frequency = Llama3Frequency(frequency, rope);
    rotary.frequencies.push_back(static_cast<float>(frequency));
  }
  if (type == "longrope") ApplyShortFactors(config, rope, rotary);
  return rotary;
}

}  // namespace graft
