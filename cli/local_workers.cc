#include "cli/local_workers.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "common/error.h"
#include "common/files.h"

namespace graft {
namespace {

constexpr int kCannotRun = 127;

// mpirun listens for daemons on every interface, unauthenticated, and no setting of its own stops that. As
// its parent we may borrow its sockets and tie them to loopback (Linux 5.7 and later).
void ConfineListeners(pid_t process) {
  constexpr int kDescriptorsToTry = 64;  // It opens them before it starts any rank.
  const Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  for (int number = 0; number < kDescriptorsToTry; ++number) {
    const Descriptor socket(static_cast<int>(syscall(SYS_pidfd_getfd, handle.number(), number, 0)));
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(socket.number(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0) {
      setsockopt(socket.number(), SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo");
    }
  }
}

// The major version of the mpirun on the PATH, or 0 if it cannot be run.
int ReadOpenMpiMajorVersion() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen("mpirun --version 2>/dev/null", "re"), pclose);
  std::array<char, 256> line{};
  if (!output || fgets(line.data(), line.size(), output.get()) == nullptr) return 0;
  const std::string_view text = line.data();  // "mpirun (Open MPI) 5.0.11"
  const std::string_view version = text.substr(text.rfind(' ') + 1);
  int major_version = 0;
  std::from_chars(version.begin(), version.end(), major_version);
  return major_version;
}

// With no launcher, transport or network interface but this machine's, and no cores set aside.
std::vector<std::string> BuildMpirunCommand(int ranks) {
  std::vector<std::string> command = {"mpirun", "--allow-run-as-root", "--oversubscribe"};
  command.insert(command.end(), {"--bind-to", "none", "--host", "localhost", "-n", std::to_string(ranks)});
  const auto set_parameter = [&](const char* name, const char* value) {
    command.insert(command.end(), {"--mca", name, value});
  };
  set_parameter("pml", "ob1");
  // Version 5 accepts "vader" as an alias of "sm".
  set_parameter("btl", "self,vader");
  // Containers often forbid single-copy transfers. Each version ignores the other's parameter.
  set_parameter("btl_vader_single_copy_mechanism", "none");
  set_parameter("smsc", "^cma");
  if (ReadOpenMpiMajorVersion() >= 5) {
    command.insert(command.end(), {"--prtemca", "plm", "ssh"});  // Not Slurm's launcher.
  } else {
    command.emplace_back("--quiet");
    set_parameter("plm", "isolated");
    set_parameter("oob_tcp_if_include", "lo");
  }
  return command;
}

}  // namespace

LocalWorkers::LocalWorkers(int ranks, const std::vector<std::string>& arguments) {
  std::vector<std::string> command = BuildMpirunCommand(ranks);
  command.insert(command.end(), {std::filesystem::read_symlink("/proc/self/exe"), "worker", "--supervised"});
  command.append_range(arguments);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  prctl(PR_SET_CHILD_SUBREAPER, 1);  // Ranks that lose their mpirun become ours to wait for.
  const pid_t parent = getpid();
  process_ = vfork();  // NOLINT(bugprone-unsafe-functions): posix_spawn cannot set the death signal.
  if (process_ < 0) throw Error("cannot start a process");
  if (process_ > 0) return;
  setpgid(0, 0);  // Ctrl-C goes to us alone: mpirun would kill the ranks before they could save.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (getppid() == parent) execvp(words[0], words.data());
  _exit(kCannotRun);
}

LocalWorkers::~LocalWorkers() {
  if (!status_) kill(process_, SIGTERM);
  while (wait(nullptr) > 0) continue;
}

std::optional<int> LocalWorkers::ExitStatus() {
  if (!status_) ConfineListeners(process_);
  int status = 0;
  if (!status_ && waitpid(process_, &status, WNOHANG) == process_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  if (status_ == kCannotRun) throw Error("cannot run mpirun. Install Open MPI: apt-get install openmpi-bin");
  return status_;
}

}  // namespace graft
