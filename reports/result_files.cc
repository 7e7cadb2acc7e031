#include "reports/result_files.h"

#include "engine/exchange/export.h"
#include "reports/tensorboard.h"

namespace graft {
namespace {

std::string MetricLines(const Checkpoint& checkpoint) {
  std::string lines;
  int step = 0;
  for (const UpdateMetrics& update : checkpoint.metrics) {
    lines += fmt::format(
        R"({{"step": {}, "loss": {}, "learning_rate": {}, "grad_norm": {}, "tokens": {:.0f}{}}})", ++step,
        update.loss, update.learning_rate, update.gradient_norm, update.tokens,
        std::isnan(update.eval_loss) ? "" : fmt::format(R"(, "eval_loss": {})", update.eval_loss));
    lines += '\n';
  }
  return lines;
}

}  // namespace

void WriteResultFiles(const Checkpoint& checkpoint, const Path& folder) {
  WriteFile(folder / "metrics.jsonl", MetricLines(checkpoint));
  WriteFile(folder / kEventFile, BoardEvents(checkpoint));
  if (const auto library = LibraryFor(checkpoint))
    ExportTo(*library, checkpoint, folder / FormatName(*library));
}

}  // namespace graft
