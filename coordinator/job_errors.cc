#include "coordinator/job_errors.h"

#include "coordinator/sources.h"

namespace graft {

bool JobErrors::RepeatsEarlierError(const v1::JobSpec& spec) const {
  constexpr size_t kRepeatLimit = 3;
  if (spec.has_sweep() && failed_sweeps_.contains(spec.sweep().name())) return true;
  if (std::ranges::any_of(SourceNames(spec),
                          [&](const std::string& name) { return failed_jobs_.contains(name); }))
    return true;
  const auto found = causes_by_data_.find(spec.data().SerializeAsString());
  if (found == causes_by_data_.end()) return false;
  const std::multiset<std::string>& causes = found->second;
  return std::ranges::any_of(causes,
                             [&](const std::string& cause) { return causes.count(cause) >= kRepeatLimit; });
}

void JobErrors::TryPlan(const std::string& location, const v1::JobSpec& spec,
                        const std::function<void()>& plan) {
  if (!errors_.IsFull() && !RepeatsEarlierError(spec)) {
    try {
      plan();
      return;
    } catch (const InputError& error) {
      errors_.Add(location + ": " + error.what());
      causes_by_data_[spec.data().SerializeAsString()].insert(error.what());
    }
  }
  failed_jobs_.insert(spec.name());
  if (spec.has_sweep()) failed_sweeps_.insert(spec.sweep().name());
}

}  // namespace graft
