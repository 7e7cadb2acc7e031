#include "cli/bases.h"

#include "cli/adapter_file.h"

namespace graft {

void Bases::SettleTeacher(v1::JobSpec& spec) {
  if (spec.task() != "distill") return;
  v1::TaskOptions& options = *spec.mutable_task_options();
  if (options.has_teacher() && !options.has_teacher_base()) {
    const std::string name = options.teacher();
    const Path path = file_.Locate(name);
    if (is_regular_file(CheckpointPath(path))) {
      const v1::Base base = ReadCheckpoint(CheckpointPath(path)).job.base();
      if (base.fingerprint() != own_.files().base().fingerprint())
        options.set_teacher_base(BaseFiles::PinnedName(base));
    } else if (!IsPeftFolder(path) && !name.ends_with(".h5") &&
               (file_.IsAdapterFile(name) || exists(path / "config.json"))) {
      options.set_teacher_base(name);
      options.clear_teacher();
    }
  }
  if (options.has_teacher_base())
    At("task.teacher", [&] {
      teachers_.try_emplace(options.teacher_base(), file_.LocateBase(options.teacher_base()), access_);
    });
}

const StoredBase& Bases::Under(const std::string& adapter, const v1::JobSpec& spec) const {
  const auto other = teachers_.find(spec.task_options().teacher_base());
  return adapter == spec.task_options().teacher() && other != teachers_.end() ? other->second : own_;
}

}  // namespace graft
