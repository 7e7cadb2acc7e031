#pragma once

#include "engine/methods/layout.h"

namespace graft {

// A small MLP whose output is added to a sublayer's, as the adapters library computes it:
//   houlsby (Houlsby et al., 2019)   after attention and after the MLP, reading their output;
//   pfeiffer (Pfeiffer et al., 2021) after the MLP, reading the normalized residual sum;
//   parallel (He et al., 2022)       beside the MLP, reading its normalized input, and scaled.
class Bottleneck final : public Method {
 public:
  Bottleneck(Layout& layout, v1::MethodSpec& spec, std::string type);

  const std::string& type() const { return type_; }
  std::vector<Place> places() const;

  // What it reads, before any norm of its own, and what it adds.
  Var Source(const Hook& hook) const;
  Var Addition(const Hook& hook, const Var& source) const;

  Var Change(const Hook& hook) const override {
    return hook.tape.Add(hook.output, Addition(hook, Source(hook)));
  }
  std::optional<Foreign> Export(const Exporting& exporting) const override;

 private:
  struct Mlp {
    const Slot *down, *down_bias, *up, *up_bias;
  };

  std::string type_;
  bool normalizes_;
  float scale_ = 1;
  std::map<Place, Mlp> mlps_;
};

// The module that holds a place's adapters in the adapters library.
std::string AdaptersModule(const ModelSpec& model, Place place);
// Its leave_out: the layers that have no place.
Json LayersLeftOut(const ModelSpec& model, const std::vector<Place>& places);

}  // namespace graft
