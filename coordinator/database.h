#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/files.h"
#include "coordinator/core/job_table.h"
#include "graft/v1/client.pb.h"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace graft {

inline constexpr int kStateFormatVersion = 1;
inline constexpr const char* kDatabaseFile = "state.sqlite";

// The coordinator's records in SQLite; docs/cluster.md gives the format. Every write is one synced
// transaction. One thread at a time may use it.
class Database {
 public:
  // Throws InputError if a later graft wrote the file.
  explicit Database(const Path& path);
  ~Database();

  std::vector<v1::JobRecord> LoadJobs() const;
  std::vector<v1::Submission> LoadSubmissions() const;
  std::vector<v1::Token> LoadTokens() const;  // Each `secret` is the secret's hash.

  // The files that the last transaction with obsolete checkpoints was about to remove.
  std::vector<std::string> LoadObsoleteCheckpoints() const;

  // Writes a consistent copy of the database to `path`, which must not exist.
  void WriteSnapshot(const Path& path) const;

  // Writes the table's changed jobs and submissions, all or none.
  void Save(const JobTable& table, const Changes& changes);
  void SaveToken(const v1::Token& token);
  void DeleteToken(const std::string& id);

  // Empty if it was never set.
  std::string Setting(const std::string& name) const;
  void SetSetting(const std::string& name, const std::string& value);

 private:
  template <typename Message>
  std::vector<Message> LoadAll(const char* table) const;
  void Put(const char* table, const std::string& key, const std::string& value);
  void Delete(const char* table, const std::string& key);

  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace graft
