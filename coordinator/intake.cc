#include "coordinator/intake.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "coordinator/job_errors.h"
#include "datasets/data_spec.h"
#include "datasets/stored_examples.h"
#include "engine/frozen_model.h"

namespace graft {
namespace {

constexpr size_t kBaseTextLimitBytes = 256 << 20;
constexpr size_t kJobRequestLimitBytes = 1 << 20;
constexpr const char* kResumeAdvice =
    "To continue the stored job with its own settings and examples, pass --resume.";

std::string NewId() { return RandomId().substr(0, 12); }

}  // namespace

// One submission on its way in.
class Intake::Draft {
 public:
  Draft(Intake& intake, const std::string& owner, const v1::SubmitRequest& request)
      : intake_(intake), artifacts_(intake.state_.artifacts()), owner_(owner), request_(request) {
    LinearFormat(request.base().quantization(), Type::kFloat32);
    model_ = At(request.base().name(), [&] { return ParseModelSpec(BaseText(request.config_hash())); });
    base_ = Identified(request);
    submission.set_only_queries(std::ranges::all_of(request.jobs(), &v1::JobRequest::has_query));
    submission.set_id(NewId());
    submission.set_owner(owner);
    submission.set_key(request.key());
  }

  // Returns the id of the job that does the work.
  std::string Add(const v1::JobRequest& job) {
    const v1::JobSpec& spec = job.spec();
    if (job.ByteSizeLong() > kJobRequestLimitBytes)
      throw InputError("a job's spec may be at most {}", ByteSize(kJobRequestLimitBytes));
    if (job.has_query()) return AddQuery(job);
    names_.Add(spec.name());
    const std::optional<v1::JobRecord> namesake =
        request_.namesake() == v1::SubmitRequest::NAMESAKE_ADD ? std::nullopt : FindEarlier(spec.name());
    const bool can_continue = namesake && CanStillSucceed(*namesake);
    const bool has_checkpoint = namesake && !namesake->checkpoint().empty();
    if ((can_continue || has_checkpoint) && request_.namesake() == v1::SubmitRequest::NAMESAKE_RESUME) {
      planned_[spec.name()] = SourceFromJob(*namesake);
      return namesake->job().id();
    }
    const bool must_match = can_continue && request_.namesake() == v1::SubmitRequest::NAMESAKE_KEEP;
    v1::JobRecord record;
    try {
      record = Plan(job);
    } catch (const InputError& error) {
      if (!must_match) throw;
      throw InputError("{} ({})", error.what(), kResumeAdvice);
    }

    const std::string changes = namesake ? DescribeChanges(*namesake, record) : "";
    if (namesake && changes.empty()) {
      record = *namesake;
    } else if (must_match) {
      throw InputError(
          "it has changed since it was started: {}. Pass --overwrite to train it anew, or use another --out. "
          "{}",
          changes, kResumeAdvice);
    } else {
      if (namesake) replaced.push_back(namesake->job().id());
      records.push_back(record);
    }
    planned_[spec.name()] = SourceFromJob(record);
    return record.job().id();
  }

  v1::Submission submission;
  std::vector<v1::JobRecord> records;
  std::vector<std::string> replaced;

 private:
  v1::JobRecord Plan(const v1::JobRequest& job) {
    if (!job.fault().empty()) throw InputError("{}", job.fault());
    std::vector<std::string> warnings;
    const auto prepare_data = [&](const v1::DataSpec& data, int context) {
      DataSummary summary = Data(job, data, context);
      warnings = summary.warnings;
      return summary;
    };
    v1::JobRecord record =
        PlanJob(job.spec(), base_, model_,
                {.find_source = [&](const std::string& name) { return FindSource(job, name); },
                 .prepare_data = prepare_data,
                 .tokenizer = [&]() -> Tokenizer& { return LoadedTokenizer(); },
                 .teacher_on = [&](const std::string& name) { return TeacherOn(name); }});
    record.mutable_job()->set_id(NewId());
    for (const std::string& warning : warnings) {
      LogWarning("job {}: {}", job.spec().name(), warning);
      v1::Event& event = *record.add_events();
      event.set_time(UnixSeconds());
      event.set_text(warning);
    }
    return record;
  }

  std::string BaseText(const std::string& hash) const {
    return ReadFile(artifacts_.RequireBlob(owner_, hash), kBaseTextLimitBytes);
  }

  // Of a SubmitRequest or a BaseDescription.
  template <typename Description>
  v1::Base Identified(const Description& described) const {
    v1::Base base = described.base();
    if (base.fingerprint().empty() && !described.weight_hashes().empty()) {
      base.set_fingerprint(
          Fingerprint({BaseText(described.config_hash()), BaseText(described.tokenizer_hash())},
                      {described.weight_hashes().begin(), described.weight_hashes().end()}));
    }
    if (!IsHash(base.fingerprint())) throw InputError("the base has no fingerprint");
    return base;
  }

  const v1::Teacher& TeacherOn(const std::string& name) {
    if (teachers_.contains(name)) return teachers_[name];
    if (!request_.teacher_bases().contains(name))
      throw InputError("the base {} was not described with the job", name);
    const v1::BaseDescription& described = request_.teacher_bases().at(name);
    return teachers_[name] =
               DescribeTeacher(Identified(described),
                               {BaseText(described.config_hash()), BaseText(described.tokenizer_hash())},
                               BaseText(request_.tokenizer_hash()));
  }

  std::string AddQuery(const v1::JobRequest& job) {
    v1::Query query = job.query();
    query.clear_files();
    for (const auto& [name, hash] : job.files()) {
      artifacts_.RequireBlob(owner_, hash);
      if (!std::ranges::contains(query.adapters(), name)) (*query.mutable_files())[name] = hash;
    }
    v1::JobRecord& record =
        records.emplace_back(PlanQuery(query, job.spec().priority(), base_, model_,
                                       [&](const std::string& name) { return FindSource(job, name); }));
    record.mutable_job()->set_id(NewId());
    return record.job().id();
  }

  Path FileOf(const v1::JobRequest& job, const std::string& name) const {
    if (!job.files().contains(name)) throw InputError("{} was not sent with the job", name);
    return artifacts_.RequireBlob(owner_, job.files().at(name));
  }

  Tokenizer& LoadedTokenizer() {
    if (!tokenizer_) {
      tokenizer_.emplace(
          TokenizerOf(base_.name(), {BaseText(request_.config_hash()), BaseText(request_.tokenizer_hash()),
                                     BaseText(request_.tokenizer_config_hash())}));
    }
    return *tokenizer_;
  }

  DataSummary Data(const v1::JobRequest& job, const v1::DataSpec& spec, int context) {
    std::vector<std::string> inputs = {owner_, std::to_string(context), request_.config_hash(),
                                       request_.tokenizer_hash(), request_.tokenizer_config_hash()};
    for (const std::string& name : FilesOf(spec))
      inputs.push_back(job.files().contains(name) ? job.files().at(name) : "");
    const std::string key = HashBytes(Join(inputs) + spec.SerializeAsString());
    if (std::optional<DataSummary> known = intake_.Recall(owner_, key)) return *known;

    const PreparedData data = PrepareData(
        spec, [&](const std::string& name) { return FileOf(job, name); }, LoadedTokenizer(), context,
        artifacts_.checkpoint_folder());
    DataSummary summary = Summarize(data, model_, [&](const ExampleSequence& examples) {
      Artifacts::BlobWriter writer(artifacts_, owner_);
      SerializeExamples(examples, [&](std::string_view piece) { writer.Append(piece); });
      return writer.Commit();
    });
    intake_.Remember(key, summary);
    return summary;
  }

  std::optional<v1::JobRecord> FindEarlier(const std::string& name_or_id) const {
    return intake_.state_.Transact([&](Cluster& cluster, double) {
      const v1::JobRecord* found = cluster.jobs().NewestNamed(owner_, name_or_id);
      if (found == nullptr) found = cluster.jobs().Find(name_or_id);
      return found != nullptr && found->owner() == owner_ ? std::optional(*found) : std::nullopt;
    });
  }

  Source FindSource(const v1::JobRequest& job, const std::string& name) const {
    if (job.files().contains(name)) {
      Source source = At(name, [&] { return SourceFromCheckpoint(ReadCheckpoint(FileOf(job, name))); });
      source.blob = job.files().at(name);
      return source;
    }
    if (planned_.contains(name)) return planned_.at(name);
    if (std::ranges::any_of(request_.jobs(), [&](const v1::JobRequest& other) {
          return other.spec().has_sweep() && other.spec().sweep().name() == name;
        }))
      throw InputError("\"{}\" is a sweep. Name one of its jobs.", name);
    // A name that the submission could not queue must not mean an older job.
    const bool ours =
        name != job.spec().name() && std::ranges::any_of(request_.jobs(), [&](const v1::JobRequest& other) {
          return other.spec().name() == name;
        });
    const std::optional<v1::JobRecord> earlier = ours ? std::nullopt : FindEarlier(name);
    if (!earlier)
      throw InputError("\"{}\" is not a file, a valid job in this file, or one of your jobs", name);
    if (earlier->job().has_query()) throw InputError("{} is a query, and has no adapter", name);
    if (!CanStillSucceed(*earlier))
      throw InputError("job \"{}\" has no result: it ended as {}", name, StateName(earlier->state()));
    return SourceFromJob(*earlier);
  }

  Intake& intake_;
  const Artifacts& artifacts_;
  const std::string& owner_;
  const v1::SubmitRequest& request_;
  ModelSpec model_;
  v1::Base base_;
  std::map<std::string, v1::Teacher> teachers_;
  std::optional<Tokenizer> tokenizer_;  // Loaded only if there is something to tokenize.
  JobNames names_;
  std::map<std::string, Source> planned_;
};

std::optional<DataSummary> Intake::Recall(const std::string& owner, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = prepared_.find(key);
  if (found == prepared_.end()) return std::nullopt;
  const auto kept = [&](const std::string& hash) {
    return hash.empty() || state_.artifacts().Touch(owner, hash);
  };
  return kept(found->second.train_hash) && kept(found->second.eval_hash) ? std::optional(found->second)
                                                                         : std::nullopt;
}

void Intake::Remember(const std::string& key, const DataSummary& summary) {
  constexpr size_t kRememberedLimit = 1000;
  const std::scoped_lock lock(mutex_);
  if (prepared_.size() >= kRememberedLimit) prepared_.clear();
  prepared_[key] = summary;
}

v1::Submission Intake::Submit(const std::string& owner, const v1::SubmitRequest& request) {
  if (request.jobs().empty() || request.jobs_size() > kSubmissionJobLimit) {
    throw InputError("a submission has between 1 and {} jobs", kSubmissionJobLimit);
  }
  Draft draft(*this, owner, request);
  std::vector<const v1::JobSpec*> specs;
  for (const v1::JobRequest& job : request.jobs()) specs.push_back(&job.spec());
  const PlanningOrder order(specs);
  std::map<size_t, std::string> ids;
  JobErrors errors;
  for (const size_t index : order.indices()) {
    const v1::JobRequest& job = request.jobs(static_cast<int>(index));
    const std::string location = job.has_query() ? "the query" : PlaceOfJob(job.origin(), job.spec());
    const auto add_job = [&] {
      order.RequireNoCycle(index);
      ids.emplace(index, draft.Add(job));
    };
    if (!request.keep_going()) {
      errors.TryPlan(location, job.spec(), add_job);
      continue;
    }
    try {
      At(location, add_job);
    } catch (const InputError& error) {
      draft.submission.add_refusals(error.what());
    }
  }
  errors.ThrowIfAny();
  for (const auto& [index, id] : ids) draft.submission.add_job_ids(id);
  if (ids.empty()) throw InputError("{}", draft.submission.refusals(0));

  return state_.TransactOrRollBack([&](Cluster& cluster, double now) {
    if (const v1::Submission* first = cluster.jobs().SubmissionWithKey(owner, request.key())) return *first;
    std::erase_if(draft.replaced, [&](const std::string& id) { return cluster.jobs().Find(id) == nullptr; });
    cluster.Control(draft.replaced, v1::ControlRequest::ACTION_CANCEL, now);
    cluster.Submit(draft.submission, std::move(draft.records), now);
    return draft.submission;
  });
}

}  // namespace graft
