#include "coordinator/sources.h"

#include "common/text.h"
#include "engine/adapter.h"
#include "engine/methods/registry.h"
#include "engine/schedule.h"
#include "engine/tasks/labelled.h"

namespace graft {
namespace {

// A job holds its references, and they hold theirs.
constexpr int kReferenceDepthLimit = 16;
constexpr size_t kReferenceLimitBytes = 1 << 20;

int ReferenceDepth(const v1::Job& job) {
  int depth = 0;
  for (const v1::Reference& reference : job.references())
    depth = std::max(depth, 1 + ReferenceDepth(reference.job()));
  return depth;
}

v1::MethodSpec Inherit(const v1::MethodSpec& own, v1::MethodSpec inherited) {
  if (!own.combined().empty() || (own.has_type() && Lower(own.type()) != inherited.type())) return own;
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::MethodSpec::GetReflection()->ListFields(own, &fields);
  for (const auto* field : fields) v1::MethodSpec::GetReflection()->ClearField(&inherited, field);
  if (own.has_top_layers()) inherited.clear_layers();
  inherited.MergeFrom(own);
  return inherited;
}

Source FindOnSameBase(const std::string& name, const v1::Base& base, const SourceFinder& find) {
  Source source = find(name);
  const v1::Base& made_for = source.job.base();
  if (made_for.fingerprint() != base.fingerprint()) {
    throw InputError(
        "{}: it was made for another base, {} (fingerprint {:.12}), and this job's is {} (fingerprint "
        "{:.12})",
        name, made_for.name(), made_for.fingerprint(), base.name(), base.fingerprint());
  }
  return source;
}

v1::Reference ReferenceTo(const std::string& name, const Source& source) {
  v1::Reference reference;
  reference.set_name(name);
  reference.set_hash(source.blob);
  v1::Job& job = *reference.mutable_job();
  job.set_id(source.job.id());
  *job.mutable_references() = source.job.references();
  *job.mutable_spec()->mutable_method() = source.job.spec().method();
  *job.mutable_spec()->mutable_on_top_of() = source.job.spec().on_top_of();
  return reference;
}

void CheckContinuation(const v1::Job& job, const AdapterSpec& adapter, const Source& start) {
  if (adapter.scheduled())
    throw InputError(
        "its method planned its pruning over the updates that it has made, so it cannot go on. Use "
        "init_from.");
  if (MayEndEarly(start.job.spec()))
    throw InputError(
        "it has train.patience, train.keep_best or sweep.early_stopping, so its result need not be where it "
        "ended. Use init_from.");
  if (HeadMeaning(start.job.spec()) != HeadMeaning(job.spec()))
    throw InputError("it was trained for another task, or for other classes. Use init_from.");
  if (start.job.examples_hash() != job.examples_hash()) {
    throw InputError(
        "it was trained on other examples, so its place in them means nothing here. Use init_from for new "
        "data.");
  }
  if (start.job.base().quantization() != job.base().quantization())
    throw InputError("it was trained with quantization: {}. Set the same, or use init_from.",
                     start.job.base().quantization());
}

}  // namespace

Source SourceFromCheckpoint(const Checkpoint& checkpoint) {
  return {checkpoint.job, checkpoint.progress.step(), checkpoint.progress.position()};
}

Source SourceFromJob(const v1::JobRecord& record) {
  return {record.job(), record.job().steps(), record.final_position()};
}

const std::string& StartName(const v1::JobSpec& spec) {
  return spec.has_continue_from() ? spec.continue_from() : spec.init_from();
}

std::vector<std::string> SourceNames(const v1::JobSpec& spec) {
  std::vector<std::string> names = ReferenceNames(spec);
  if (spec.has_continue_from() || spec.has_init_from()) names.push_back(StartName(spec));
  if (spec.task_options().has_teacher()) names.push_back(spec.task_options().teacher());
  return names;
}

v1::Reference ReferenceOnBase(const std::string& name, const v1::Base& base, const SourceFinder& find) {
  return ReferenceTo(name, FindOnSameBase(name, base, find));
}

std::optional<Source> AttachSources(v1::Job& job, const SourceFinder& find) {
  v1::JobSpec& spec = *job.mutable_spec();
  if (spec.has_continue_from() && spec.has_init_from())
    throw InputError("set either continue_from or init_from, but not both");
  const std::vector<std::string> names = ReferenceNames(spec);
  std::optional<Source> start;
  if (spec.has_continue_from() || spec.has_init_from()) {
    start = FindOnSameBase(StartName(spec), job.base(), find);
    *spec.mutable_method() = Inherit(spec.method(), start->job.spec().method());
    if (spec.on_top_of().empty()) *spec.mutable_on_top_of() = start->job.spec().on_top_of();
    // They keep their indices, after which its checkpoint names their tensors.
    *job.mutable_references() = start->job.references();
    for (v1::Reference& reference : *job.mutable_references()) {
      reference.set_inherited(true);
      reference.clear_hash();
    }
  }
  for (const std::string& name : names) {
    const auto same = std::ranges::find(*job.mutable_references(), name, &v1::Reference::name);
    v1::Reference& reference = same == job.mutable_references()->end() ? *job.add_references() : *same;
    reference = ReferenceOnBase(name, job.base(), find);
    if (ReferenceDepth(job) > kReferenceDepthLimit || job.ByteSizeLong() > kReferenceLimitBytes) {
      throw InputError("{}: adapters may build on each other at most {} deep, and their specs may come to {}",
                       name, kReferenceDepthLimit, ByteSize(kReferenceLimitBytes));
    }
  }
  return start;
}

void CheckSources(const v1::Job& job, const AdapterSpec& adapter, const std::optional<Source>& start,
                  const ModelSpec& model) {
  std::map<int, std::vector<Parameter>> stored;
  for (const auto& slot : adapter.slots) {
    if (slot->reference < 0 || slot->traits.role != Role::kFixed ||
        job.references(slot->reference).inherited())
      continue;
    const v1::Reference& reference = job.references(slot->reference);
    At(reference.name(), [&] {
      if (!stored.contains(slot->reference))
        stored[slot->reference] = AdapterSpec::Of(reference.job(), model).Stored();
      FindAlike(*slot, slot->name_there, stored[slot->reference]);
    });
  }
  if (!start) return;
  At(StartName(job.spec()), [&] {
    RequireSameTensors(adapter.Stored(), AdapterSpec::Of(start->job, model).Stored());
    if (job.spec().has_continue_from()) CheckContinuation(job, adapter, *start);
  });
}

PlanningOrder::PlanningOrder(const std::vector<const v1::JobSpec*>& specs) {
  std::map<std::string, size_t> named;
  for (size_t i = 0; i < specs.size(); ++i) named.emplace(specs[i]->name(), i);
  enum class Mark { kNew, kOpen, kDone };
  std::vector<Mark> marks(specs.size());
  struct Visit {
    size_t index;
    std::vector<std::string> names_left;
  };
  std::vector<Visit> path;
  const auto open = [&](size_t index) {
    marks[index] = Mark::kOpen;
    path.push_back({index, SourceNames(*specs[index])});
  };
  for (size_t first = 0; first < specs.size(); ++first) {
    if (marks[first] == Mark::kNew) open(first);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.names_left.empty()) {
        marks[indices_.emplace_back(visit.index)] = Mark::kDone;
        path.pop_back();
        continue;
      }
      const auto next = named.find(visit.names_left.back());
      visit.names_left.pop_back();
      // A job's own name means an earlier job of that name.
      if (next == named.end() || next->second == visit.index || marks[next->second] == Mark::kDone) continue;
      if (marks[next->second] == Mark::kNew) {
        open(next->second);
      } else {
        cycles_[visit.index] = next->first;
      }
    }
  }
}

void PlanningOrder::RequireNoCycle(size_t index) const {
  if (cycles_.contains(index))
    throw InputError(
        "it needs job \"{}\", which in turn needs this one. Jobs cannot wait for each other in a cycle.",
        cycles_.at(index));
}

}  // namespace graft
