#pragma once

#include <optional>

#include "cli/client.h"
#include "cli/command.h"
#include "evaluation/query.h"

namespace graft {

// Where and on what `generate` and `eval` compute.
struct QueryArguments {
  void AddTo(CLI::App& command);
  bool remote() const { return on_cluster || !cluster.empty(); }
  WeightAccess GetWeightAccess() const {
    return remote() ? WeightAccess::kOnlyIfCached : WeightAccess::kDownload;
  }
  ConnectionFile ReadCluster() const;

  std::string cluster, quantization;
  bool on_cluster = false;
  bool json = false;
  HardwareOptions hardware;
};

// Answers queries about one base, in this process or on a cluster's worker. Everything throws InputError.
class Asker {
 public:
  Asker(const QueryArguments& arguments, const StoredBase& base, const std::string& quantization);

  // `inputs` needs no `load`. An adapter whose name `is_job` needs only its checkpoint's `job`.
  Json Ask(v1::Query query, QueryInputs inputs, const std::function<bool(const std::string&)>& is_job);

 private:
  Executor& Load();
  Json AskCluster(const v1::JobRequest& request);

  const QueryArguments& arguments_;
  const StoredBase& base_;
  std::string quantization_;
  std::optional<Client> client_;
  std::optional<Hardware> hardware_;
  std::optional<FrozenModel> model_;
  std::optional<Executor> executor_;
};

// Declares an option that sets a field of a message.
template <typename Value, typename Message>
CLI::Option* AddField(CLI::App& command, const std::string& name, Message& message,
                      void (Message::*set)(Value), const std::string& description) {
  return command.add_option_function<Value>(
      name, [&message, set](Value value) { (message.*set)(value); }, description);
}

}  // namespace graft
