#include <optional>

#include "cli/command.h"
#include "common/json.h"
#include "common/signals.h"
#include "common/text.h"
#include "graft/v1/client.grpc.pb.h"
#include "rpc/connection.h"

namespace graft {
namespace {

// Writes the files of the coordinator's snapshot into `directory`, and returns their total size in bytes.
uint64_t DownloadSnapshot(const ConnectionFile& connection_file, const Path& directory) {
  const Connection connection(connection_file);
  v1::Admin::Stub stub(connection.channel());
  std::optional<AtomicFile> file;
  Path destination;
  uint64_t byte_count = 0;
  connection.Receive(stub, &v1::Admin::Stub::Backup, v1::Nothing(), [&](const v1::Piece& piece) {
    if (StopSignalCount() > 0) throw Error("interrupted");
    if (!piece.path().empty()) {
      if (file) file->CommitAs(destination);
      destination = directory / piece.path();
      if (IsInside(destination, directory)) file.emplace(destination.parent_path(), 0600);
    }
    if (!file || !IsInside(destination, directory))
      throw Error("the coordinator sent the invalid path \"{}\"", piece.path());
    file->Append(piece.data());
    byte_count += piece.data().size();
  });
  if (file) file->CommitAs(destination);
  return byte_count;
}

}  // namespace

Action DefineBackup(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  const auto out = std::make_shared<Path>();
  arguments->AddTo(command);
  command.add_option("--out", *out, "A new directory, from which a coordinator can start")->required();
  return [=] {
    const Path destination =
        (weakly_canonical(absolute(*out)) / "").parent_path();  // With no trailing slash.
    if (exists(destination) && !(is_directory(destination) && is_empty(destination)))
      throw InputError("--out {} already exists. Name a new directory.", out->string());
    CatchStopSignals();
    TemporaryPath snapshot(destination.parent_path());
    create_directory(snapshot.path());
    permissions(snapshot.path(), std::filesystem::perms::owner_all);  // It has every user's data and the key.
    const uint64_t byte_count = DownloadSnapshot(arguments->ReadFile(), snapshot.path());
    snapshot.MoveTo(destination);
    if (arguments->json) {
      fmt::print("{}\n", Dump({{"path", destination.string()}, {"bytes", byte_count}}, 2));
    } else {
      fmt::print("wrote {} to {}\n", ByteSize(byte_count), destination.string());
    }
    return 0;
  };
}

}  // namespace graft
