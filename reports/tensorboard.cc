#include "reports/tensorboard.h"

#include <bit>

#include "common/text.h"
#include "graft/v1/tensorboard.pb.h"

namespace graft {
namespace {

// CRC-32C, as TFRecord files mask it.
uint32_t MaskedChecksum(std::string_view bytes) {
  uint32_t sum = ~0U;
  for (const unsigned char byte : bytes) {
    sum ^= byte;
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0x82f63b78U;
  }
  return std::rotr(~sum, 15) + 0xa282ead8U;
}

void AppendEvent(const v1::BoardEvent& event, std::string& file) {
  const std::string data = event.SerializeAsString();
  const uint64_t size = data.size();
  for (const std::string_view part : {AsBytes(std::span(&size, 1)), std::string_view(data)}) {
    const uint32_t checksum = MaskedChecksum(part);
    file.append(part).append(AsBytes(std::span(&checksum, 1)));
  }
}

}  // namespace

std::string BoardEvents(const Checkpoint& checkpoint) {
  const v1::Progress& progress = checkpoint.progress;
  std::string file;
  v1::BoardEvent event;
  event.set_wall_time(progress.started_at());
  event.set_file_version("brain.Event:2");
  AppendEvent(event, file);
  const auto add = [&](const char* tag, double value) {
    v1::BoardEvent::Scalar& scalar = *event.mutable_summary()->add_value();
    scalar.set_tag(tag);
    scalar.set_simple_value(static_cast<float>(value));
  };
  int step = 0;
  for (const UpdateMetrics& update : checkpoint.metrics) {
    event.Clear();
    event.set_step(++step);
    event.set_wall_time(
        std::lerp(progress.started_at(), progress.updated_at(), static_cast<double>(step) / progress.step()));
    add("train/loss", update.loss);
    add("train/learning_rate", update.learning_rate);
    add("train/grad_norm", update.gradient_norm);
    if (!std::isnan(update.eval_loss)) add("eval/loss", update.eval_loss);
    AppendEvent(event, file);
  }
  return file;
}

}  // namespace graft
