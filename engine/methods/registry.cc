#include "engine/methods/registry.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"

namespace graft {
namespace {

std::vector<std::string> KeysSetIn(const v1::MethodSpec& spec) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::MethodSpec::GetReflection()->ListFields(spec, &fields);
  std::vector<std::string> keys(fields.size());
  std::ranges::transform(fields, keys.begin(), [](const auto* field) { return std::string(field->name()); });
  return keys;
}

}  // namespace

const std::vector<MethodKind>& MethodKinds() {
  static const std::vector<MethodKind> kKinds = {
      {"lora", AddLora, 2e-4, {"rank", "alpha", "dropout", "rslora", "lora_plus", "targets", "layers"}},
      {"dora", AddDora, 2e-4, {"rank", "alpha", "dropout", "rslora", "lora_plus", "targets", "layers"}},
      {"ia3", AddIa3, 5e-3, {"targets", "layers"}},
      {"bitfit", AddBitFit, 1e-3, {"layers"}},
      {"houlsby", AddBottleneck, 5e-4, {"rank", "layers"}},
      {"pfeiffer", AddBottleneck, 1e-3, {"rank", "layers"}},
      {"parallel", AddBottleneck, 3e-4, {"rank", "scale", "layers"}},
      {"mam", AddMam, 3e-4, {"rank", "scale", "tokens", "mlp_width", "init_text", "init_ids"}},
      {"fusion", AddFusion, 5e-5, {"adapters"}},
      {"prefix", AddPrefix, 2e-2, {"tokens", "mlp_width", "init_text", "init_ids"}},
      {"prompt", AddPrompt, 3e-2, {"tokens", "init_text", "init_ids"}},
      {"gist", AddGist, 5e-4, {"tokens", "rank", "alpha", "dropout", "targets", "layers"}},
      {"loreft", AddLoreft, 2e-3, {"rank", "first_positions", "last_positions", "layers"}},
      {"full", AddFull, 5e-5, {"targets", "layers"}},
      {"diff_pruning", AddDiffPruning, 2e-4, {"sparsity", "penalty", "targets", "layers"}},
      {"magnitude_pruning", AddPruning, 1e-4, {"sparsity", "rounds", "targets", "layers"}},
      {"movement_pruning", AddPruning, 1e-4, {"sparsity", "rounds", "targets", "layers"}},
      {"lottery_ticket", AddLotteryTicket, 2e-4, {"sparsity", "mask_from", "targets", "layers"}},
  };
  return kKinds;
}

bool MethodKind::Has(const std::string& option) const {
  return option == "type" || std::ranges::contains(options, option == "top_layers" ? "layers" : option);
}

const MethodKind& KindNamed(std::string_view type) {
  std::vector<std::string> types;
  for (const MethodKind& kind : MethodKinds()) {
    if (kind.type == Lower(type)) return kind;
    types.push_back(kind.type);
  }
  throw InputError("method.type is \"{}\", which is not a method.{} The methods: {}.", type,
                   Suggestion(type, types), Join(types));
}

const MethodKind& KindOf(const v1::MethodSpec& spec) {
  const MethodKind& kind = KindNamed(spec.has_type() ? std::string_view(spec.type()) : "lora");
  for (const std::string& key : KeysSetIn(spec)) {
    if (!kind.Has(key))
      throw InputError("the method {} has no option \"{}\". Its options: {}.", kind.type, key,
                       Join(kind.options));
  }
  return kind;
}

v1::MethodSpec OptionsFor(const MethodKind& kind, v1::MethodSpec spec) {
  for (const std::string& key : KeysSetIn(spec)) {
    if (!kind.Has(key))
      v1::MethodSpec::GetReflection()->ClearField(&spec, v1::MethodSpec::descriptor()->FindFieldByName(key));
  }
  return spec;
}

std::vector<v1::MethodSpec*> PartsOf(v1::MethodSpec& spec) {
  if (spec.combined().empty()) return {&spec};
  if (KeysSetIn(spec).size() > 1) throw InputError("in a list of methods, each has its own options");
  return {spec.mutable_combined()->pointer_begin(), spec.mutable_combined()->pointer_end()};
}

std::vector<std::string> ReferenceNames(const v1::JobSpec& spec) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  std::ranges::for_each(spec.on_top_of(), add);
  const auto add_those_of = [&](const v1::MethodSpec& method) {
    std::ranges::for_each(method.adapters(), add);
    if (method.has_mask_from()) add(method.mask_from());
  };
  add_those_of(spec.method());
  std::ranges::for_each(spec.method().combined(), add_those_of);
  return names;
}

int WholeOption(const char* key, bool set, int value, int fallback, int least, int most) {
  if (set && (value < least || value > most))
    throw InputError("method.{} must be between {} and {}", key, least, most);
  return set ? value : std::clamp(fallback, least, most);
}

double PositiveOption(const char* key, bool set, double value, double fallback) {
  if (set && !(value > 0)) throw InputError("method.{} must be more than 0", key);
  return set ? value : fallback;
}

double FractionOption(const char* key, bool set, double value, double fallback) {
  if (set && (!(value >= 0) || value >= 1))
    throw InputError("method.{} must be at least 0 and less than 1", key);
  return set ? value : fallback;
}

}  // namespace graft
