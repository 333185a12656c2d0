#include "collector/supervisor/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "collector/supervisor/program_file.h"

namespace heapledger::supervisor {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// It is closed on exec, so a child finds the descriptor as closed as it was.
void plug_with_null(int fd) {
  os::Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (null.get() == fd) {
    null.release();
  } else {
    dup3(null.get(), fd, O_CLOEXEC);
  }
}

// Returns only with an error.
int execute(const Launch& launch, const Inheritance& inheritance) {
  std::vector<char*> arguments = pointers_to(launch.arguments);
  const std::vector<char*> environment = pointers_to(launch.environment);
  if (launch.input >= 0) dup2(launch.input, STDIN_FILENO);
  if (launch.output >= 0) {
    dup2(launch.output, STDOUT_FILENO);
    dup2(launch.output, STDERR_FILENO);
  }
  if (inheritance.ignores_sigchld) std::signal(SIGCHLD, SIG_IGN);
  setrlimit(RLIMIT_NOFILE, &inheritance.descriptor_limit);
  sigprocmask(SIG_SETMASK, &inheritance.signal_mask, nullptr);

  execve(launch.path.c_str(), arguments.data(), environment.data());
  const int error = errno;
  if (error == ENOEXEC && is_text_file(launch.path)) {
    arguments.front() = const_cast<char*>(launch.path.c_str());
    arguments.insert(arguments.begin(), const_cast<char*>("/bin/sh"));
    execve(arguments.front(), arguments.data(), environment.data());
  }
  return error;
}

}  // namespace

Inheritance Inheritance::take_over() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) plug_with_null(fd);
  }
  Inheritance inheritance;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inheritance.signal_mask);
  // While SIGCHLD is ignored, the kernel throws exit statuses away.
  inheritance.ignores_sigchld = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  getrlimit(RLIMIT_NOFILE, &inheritance.descriptor_limit);
  inheritance.own_descriptor_limit = os::raise_descriptor_limit();
  return inheritance;
}

void release_inherited_descriptors() {
  plug_with_null(STDIN_FILENO);
  plug_with_null(STDOUT_FILENO);
  DIR* descriptors = opendir("/proc/self/fd");
  if (descriptors == nullptr) return;
  while (const dirent* entry = readdir(descriptors)) {
    // Every descriptor that this process opened itself is closed on exec.
    const int fd = std::atoi(entry->d_name);
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) close(fd);
  }
  closedir(descriptors);
}

absl::StatusOr<WaitingChild> WaitingChild::fork(const Launch& launch,
                                                const Inheritance& inheritance) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return os::system_error("cannot start a process");
  }
  os::Descriptor parent_end(ends[0]);
  const os::Descriptor child_end(ends[1]);
  const pid_t pid = ::fork();
  if (pid < 0) return os::system_error("cannot start a process");
  if (pid > 0) return WaitingChild(pid, std::move(parent_end));

  parent_end.reset();
  if (char go = 0; read(child_end.get(), &go, 1) == 1) {
    const int error = execute(launch, inheritance);
    send(child_end.get(), &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(EXIT_FAILURE);
}

WaitingChild::~WaitingChild() {
  if (!channel_) return;
  channel_.reset();
  waitpid(pid_, nullptr, 0);
}

int WaitingChild::start() {
  const char go = 1;
  int error = 0;
  if (send(channel_.get(), &go, 1, MSG_NOSIGNAL) == 1 &&
      recv(channel_.get(), &error, sizeof error, MSG_WAITALL) == sizeof error) {
    return error;
  }
  channel_.reset();
  return 0;
}

}  // namespace heapledger::supervisor
