#include "engine/optimizer.h"

#include <cmath>
#include <ranges>

namespace graft {

Optimizer::Optimizer(Device& device, const Adapter& adapter, bool paged)
    : device_(device),
      adapter_(adapter),
      size_(adapter.spec().trained_size()),
      paged_(paged),
      first_moments_(AllocateMoments(paged)),
      second_moments_(AllocateMoments(paged)),
      gradient_norm_(device.Allocate(sizeof(float))) {}

Buffer Optimizer::AllocateMoments(bool paged) const {
  return paged ? device_.AllocateOnHost(size_ * sizeof(float)) : device_.Allocate(size_ * sizeof(float));
}

void Optimizer::PageOut() {
  const auto moved = [&](const Buffer& moments) {
    Buffer host = AllocateMoments(true);
    device_.Download(moments.get(), size_ * sizeof(float), host.get());
    return host;
  };
  std::tie(first_moments_, second_moments_) = std::pair(moved(first_moments_), moved(second_moments_));
  paged_ = true;
}

void Optimizer::ForEachGroup(const auto& visit) const {
  const auto same_group = [](const auto& a, const auto& b) { return a->traits.group() == b->traits.group(); };
  for (const auto slots : adapter_.spec().slots | std::views::chunk_by(same_group)) {
    const auto &first = *slots.front(), &last = *slots.back();
    if (!first.trained) break;
    visit(first.traits, first.offset, last.offset + last.size() - first.offset);
  }
}

void Optimizer::Update(const v1::TrainSpec& spec, int step, double learning_rate, bool restarted) {
  device_.Run(ops::EuclideanNorm{adapter_.gradients(), size_, As<float>(gradient_norm_)});
  ForEachGroup([&](const Traits& traits, int64_t first, int64_t count) {
    BFloat16* rounded = adapter_.rounded_weights();
    device_.Run(ops::AdamW{
        .weights = adapter_.weights() + first,
        .gradients = adapter_.gradients() + first,
        .first_moments = As<float>(first_moments_) + first,
        .second_moments = As<float>(second_moments_) + first,
        .rounded_weights = rounded == nullptr || traits.sparse ? nullptr : rounded + first,
        .count = count,
        .gradient_norm = As<float>(gradient_norm_),
        .max_gradient_norm = static_cast<float>(spec.max_grad_norm()),
        .learning_rate =
            static_cast<float>(learning_rate) * traits.rate * (restarted ? traits.restarted_rate : 1),
        .weight_decay = traits.decays ? static_cast<float>(spec.weight_decay()) : 0,
        .first_correction = static_cast<float>(1 - std::pow(double{ops::AdamW::kBeta1}, step)),
        .second_correction = static_cast<float>(1 - std::pow(double{ops::AdamW::kBeta2}, step))});
  });
}

void Optimizer::Reset() {
  for (const auto& slot : adapter_.spec().slots) {
    if (!slot->trained) break;
    for (const Buffer& moments : {first_moments_, second_moments_})
      device_.Run(ops::Affine{
          .y = Matrix::Dense(As<float>(moments) + slot->offset, Type::kFloat32, slot->rows, slot->columns)});
  }
}

float Optimizer::ReadGradientNorm() const { return device_.DownloadFloats(gradient_norm_.get(), 1)[0]; }

void Optimizer::Save(Checkpoint& checkpoint) const {
  checkpoint.first_moments = device_.DownloadFloats(first_moments_.get(), size_);
  checkpoint.second_moments = device_.DownloadFloats(second_moments_.get(), size_);
}

void Optimizer::Restore(const Checkpoint& checkpoint) {
  const auto restore = [&](const std::vector<float>& stored, const Buffer& to) {
    for (const auto& slot : adapter_.spec().slots) {
      if (!slot->trained) break;
      device_.Upload(ValuesOf(*slot, slot->name, checkpoint, stored).data(), slot->size() * sizeof(float),
                     As<float>(to) + slot->offset);
    }
  };
  restore(checkpoint.first_moments, first_moments_);
  restore(checkpoint.second_moments, second_moments_);
}

}  // namespace graft
