#include "cli/asker.h"

#include "cli/progress.h"
#include "common/signals.h"

namespace graft {

void QueryArguments::AddTo(CLI::App& command) {
  command.add_option("--quantization", quantization, "Of the base. By default what training uses")
      ->check(CLI::IsMember({"nf4", "int8", "fp8", "none"}));
  AddHardwareOptions(command, hardware);
  command.add_option("--cluster", cluster,
                     "Compute on a worker of the cluster that this connection file names");
  command.add_flag("--on-cluster", on_cluster, "The same, for the cluster that GRAFT_CLUSTER names");
  AddJsonFlag(command, json);
}

ConnectionFile QueryArguments::ReadCluster() const {
  return ClusterArguments{cluster.empty() ? Environment("GRAFT_CLUSTER") : cluster}.ReadFile();
}

Asker::Asker(const QueryArguments& arguments, const StoredBase& base, const std::string& quantization)
    : arguments_(arguments),
      base_(base),
      quantization_(arguments.quantization.empty() ? quantization : arguments.quantization) {
  if (arguments.remote()) client_.emplace(arguments.ReadCluster());
}

Executor& Asker::Load() {
  if (executor_) return *executor_;
  Device& device = *hardware_.emplace(OpenHardware(arguments_.hardware)).device;
  return executor_.emplace(device, model_.emplace(device, base_.spec(), quantization_, base_.reader()));
}

Json Asker::Ask(v1::Query query, QueryInputs inputs, const std::function<bool(const std::string&)>& is_job) {
  ResolveQuery(query);
  if (!client_) {
    inputs.load = [this]() -> Executor& { return Load(); };
    return Answer(query, inputs);
  }
  v1::JobRequest request;
  *request.mutable_query() = query;
  std::vector<v1::JobSpec> specs(inputs.adapters.size());
  std::ranges::transform(inputs.adapters, specs.begin(),
                         [](const Checkpoint& adapter) { return adapter.job.spec(); });
  for (const std::string& name : FilesOf(query, specs))
    (*request.mutable_files())[name] = client_->UploadFile(inputs.find(name), kDataFileLimitBytes);
  for (const std::string& name : query.adapters()) {
    if (!is_job(name)) (*request.mutable_files())[name] = client_->UploadAdapter(name, base_, quantization_);
  }
  Json answer = AskCluster(request);
  if (inputs.on_output) std::ranges::for_each(answer["outputs"], inputs.on_output);
  return answer;
}

// The query is a job for as long as it takes, and is then deleted.
Json Asker::AskCluster(const v1::JobRequest& request) {
  v1::SubmitRequest submission = client_->NewRequest(base_, quantization_);
  *submission.add_jobs() = request;
  CatchStopSignals();
  const std::string id = client_->Submit(submission).job_ids(0);
  const v1::JobRecord record =
      FollowJobs(*client_, Select({id}), [](const v1::JobList&) { return StopSignalCount() == 0; })
          .jobs(0)
          .record();
  std::string text;
  if (record.state() == v1::JOB_STATE_SUCCEEDED)
    client_->Download(id, [&](std::string_view piece) { text += piece; });
  client_->Control({id}, v1::ControlRequest::ACTION_CANCEL);
  client_->Control({id}, v1::ControlRequest::ACTION_DELETE);
  if (text.empty()) throw Error("{}", record.error().empty() ? "it was cancelled" : record.error());
  Json answer = Json::parse(text);
  if (answer.contains("refusal")) throw InputError("{}", answer["refusal"].get<std::string>());
  return answer;
}

}  // namespace graft
