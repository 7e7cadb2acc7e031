#include "coordinator/database.h"

#include <SQLiteCpp/SQLiteCpp.h>

#include <ranges>

#include "common/error.h"

namespace graft {
namespace {

constexpr const char* kObsoleteCheckpointsSetting = "obsolete_checkpoints";

}  // namespace

Database::Database(const Path& path) {
  try {
    database_ =
        std::make_unique<SQLite::Database>(path.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    const int version = database_->execAndGet("PRAGMA user_version").getInt();
    if (version > kStateFormatVersion) {
      throw InputError("{} has format version {}, and this graft reads up to {}. Upgrade graft.",
                       path.string(), version, kStateFormatVersion);
    }
    // The exclusive mode needs no shared memory, which network file systems lack.
    database_->exec("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    if (version > 0) return;
    SQLite::Transaction transaction(*database_);
    for (const char* table : {"jobs", "submissions", "tokens", "settings"}) {
      database_->exec(fmt::format("CREATE TABLE {} (key TEXT PRIMARY KEY, value BLOB NOT NULL)", table));
    }
    database_->exec(fmt::format("PRAGMA user_version = {}", kStateFormatVersion));
    transaction.commit();
  } catch (const SQLite::Exception& error) {
    throw Error("cannot open {}: {}. If it is damaged, move it elsewhere and run: graft recover --state {}",
                path.string(), error.what(), path.parent_path().string());
  }
}

Database::~Database() = default;

template <typename Message>
std::vector<Message> Database::LoadAll(const char* table) const {
  std::vector<Message> messages;
  SQLite::Statement query(*database_, fmt::format("SELECT key, value FROM {}", table));
  while (query.executeStep()) {
    if (!messages.emplace_back().ParseFromString(query.getColumn(1).getString())) {
      throw Error("{} is damaged: row {} of {} cannot be read", database_->getFilename(),
                  query.getColumn(0).getString(), table);
    }
  }
  return messages;
}

std::vector<v1::JobRecord> Database::LoadJobs() const { return LoadAll<v1::JobRecord>("jobs"); }
std::vector<v1::Submission> Database::LoadSubmissions() const {
  return LoadAll<v1::Submission>("submissions");
}
std::vector<v1::Token> Database::LoadTokens() const { return LoadAll<v1::Token>("tokens"); }

std::vector<std::string> Database::LoadObsoleteCheckpoints() const {
  const std::string lines = Setting(kObsoleteCheckpointsSetting);
  return std::ranges::to<std::vector<std::string>>(std::views::split(lines, '\n'));
}

void Database::WriteSnapshot(const Path& path) const {
  SQLite::Statement statement(*database_, "VACUUM INTO ?");
  statement.bind(1, path.string());
  statement.exec();
}

void Database::Put(const char* table, const std::string& key, const std::string& value) {
  SQLite::Statement statement(*database_, fmt::format("INSERT OR REPLACE INTO {} VALUES (?, ?)", table));
  statement.bind(1, key);
  statement.bind(2, value.data(), static_cast<int>(value.size()));
  statement.exec();
}

void Database::Delete(const char* table, const std::string& key) {
  SQLite::Statement statement(*database_, fmt::format("DELETE FROM {} WHERE key = ?", table));
  statement.bind(1, key);
  statement.exec();
}

void Database::Save(const JobTable& table, const Changes& changes) {
  const auto save = [&](const char* name, const std::string& id, const google::protobuf::Message* message) {
    message == nullptr ? Delete(name, id) : Put(name, id, message->SerializeAsString());
  };
  try {
    SQLite::Transaction transaction(*database_);
    for (const std::string& id : changes.jobs) save("jobs", id, table.Find(id));
    for (const std::string& id : changes.submissions) save("submissions", id, table.FindSubmission(id));
    if (!changes.obsolete_checkpoints.empty()) {
      SetSetting(kObsoleteCheckpointsSetting,
                 std::ranges::to<std::string>(std::views::join_with(changes.obsolete_checkpoints, '\n')));
    }
    transaction.commit();
  } catch (const SQLite::Exception& error) {
    throw Error("cannot write {}: {}", database_->getFilename(), error.what());
  }
}

void Database::SaveToken(const v1::Token& token) { Put("tokens", token.id(), token.SerializeAsString()); }
void Database::DeleteToken(const std::string& id) { Delete("tokens", id); }

std::string Database::Setting(const std::string& name) const {
  SQLite::Statement query(*database_, "SELECT value FROM settings WHERE key = ?");
  query.bind(1, name);
  return query.executeStep() ? query.getColumn(0).getString() : "";
}

void Database::SetSetting(const std::string& name, const std::string& value) { Put("settings", name, value); }

}  // namespace graft
