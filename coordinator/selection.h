#pragma once

#include <set>
#include <vector>

#include "coordinator/core/cluster.h"

namespace graft {

// The jobs that a selection means to one caller. Someone else's job looks the same as one that does not
// exist. It is valid within one transaction. Throws InputError.
class Selected {
 public:
  Selected(Cluster& cluster, const v1::Token& caller, const v1::Selection& selection);

  const std::vector<const v1::JobRecord*>& jobs() const { return jobs_; }
  v1::JobList List();

 private:
  bool Visible(const auto* item) const;
  void Add(const v1::JobRecord* job);
  void AddNamed(const std::string& word);
  void AddNewest();
  void KeepWinners();
  const v1::Standing& StandingOf(const v1::JobRecord& job);

  Cluster& cluster_;
  JobTable& table_;
  const v1::Token& caller_;
  const v1::Selection& selection_;
  std::vector<const v1::JobRecord*> jobs_;
  std::set<const v1::JobRecord*> seen_;
  std::map<const v1::JobRecord*, v1::Standing> standings_;
  int64_t omitted_ = 0;
};

}  // namespace graft
