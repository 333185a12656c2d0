#include "collector/os/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "collector/os/signals.h"
#include "collector/os/timed_socket.h"

namespace heapledger::os {
namespace {

constexpr std::chrono::seconds kLongestJob{60};
constexpr size_t kLargestMessage = size_t{1} << 30;
// Follows an answer, which is otherwise not known to be whole.
constexpr std::string_view kEndOfAnswer = "\nend of answer";

// A job is one byte that carries a socket to talk over, and perhaps a file.
struct JobMessage {
  JobMessage() = default;
  JobMessage(const JobMessage&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

void give_up_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  // Root keeps the right to read the folders that the operator named, whoever owns them.
  if (geteuid() == 0 && syscall(SYS_capget, &header, capabilities.data()) == 0) {
    const uint32_t kept = capabilities[0].permitted & CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    capabilities = {{{kept, kept, 0}, {}}};
  }
  syscall(SYS_capset, &header, capabilities.data());
}

[[noreturn]] void do_job(const Sandbox::Work& work, const Descriptor& socket, Descriptor file) {
  const sigset_t alarm_signal = signal_set({SIGALRM});
  signal(SIGALRM, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &alarm_signal, nullptr);
  alarm(kLongestJob.count());
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  // If memory runs out, this process is the one to go.
  const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  write_all(score.get(), std::array<uint8_t, 4>{'1', '0', '0', '0'});
  give_up_privileges();

  const Deadline deadline = Clock::now() + kLongestJob;
  std::string request;
  if (receive_until(socket.get(), "", kLargestMessage, deadline, request)) {
    send_all(socket.get(), work(request, std::move(file)).append(kEndOfAnswer), deadline);
  }
  _exit(0);
}

// Ends when its parent does, and not before: the parent still has work for it after a SIGTERM.
[[noreturn]] void fork_for_each_job(const Sandbox::Work& work, Descriptor jobs) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  signal(SIGCHLD, SIG_IGN);
  prctl(PR_SET_NAME, "hl-sandbox");
  while (true) {
    JobMessage message;
    if (recvmsg(jobs.get(), &message.header, 0) <= 0) _exit(0);
    std::array<int, 2> passed = {-1, -1};
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
      std::memcpy(passed.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    }
    const Descriptor socket(passed[0]);
    Descriptor file(passed[1]);
    if (fork() != 0) continue;
    jobs.reset();
    do_job(work, socket, std::move(file));
  }
}

absl::Status make_pair(int type, Descriptor& ours, Descriptor& theirs) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return system_error("cannot make a socket");
  }
  ours.reset(ends[0]);
  theirs.reset(ends[1]);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::start(const Work& work) {
  Descriptor ours;
  Descriptor theirs;
  if (absl::Status status = make_pair(SOCK_SEQPACKET, ours, theirs); !status.ok()) return status;
  const pid_t pid = fork();
  if (pid < 0) return system_error("cannot start the sandbox");
  if (pid != 0) return std::unique_ptr<Sandbox>(new Sandbox(std::move(ours), pid));
  ours.reset();
  fork_for_each_job(work, std::move(theirs));
}

Sandbox::~Sandbox() {
  shutdown(socket_.get(), SHUT_RDWR);
  waitpid(pid_, nullptr, 0);
}

absl::StatusOr<std::string> Sandbox::run(std::string_view request, const Descriptor& file) const {
  Descriptor ours;
  Descriptor theirs;
  if (absl::Status status = make_pair(SOCK_STREAM, ours, theirs); !status.ok()) return status;
  const std::array passed = {theirs.get(), file.get()};
  const size_t passed_bytes = (file ? 2 : 1) * sizeof(int);
  JobMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(passed_bytes), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), passed.data(), passed_bytes);
  if (sendmsg(socket_.get(), &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    return system_error("cannot reach the sandbox");
  }
  theirs.reset();

  const Deadline deadline = Clock::now() + kLongestJob;
  std::string answer;
  if (!send_all(ours.get(), request, deadline) || shutdown(ours.get(), SHUT_WR) != 0 ||
      !receive_until(ours.get(), "", kLargestMessage, deadline, answer) ||
      !answer.ends_with(kEndOfAnswer)) {
    return absl::AbortedError("the process that read it crashed or took over a minute");
  }
  answer.resize(answer.size() - kEndOfAnswer.size());
  return answer;
}

void confine_to(const std::vector<std::string>& folders) {
  open_only_within(folders);
  constexpr uint64_t kEveryFirstRight = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  landlock_ruleset_attr denied{};
  denied.handled_access_fs = kEveryFirstRight;
  const Descriptor rules(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0)));
  if (!rules) return;
  for (const std::string& path : folders) {
    const Descriptor folder(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const landlock_path_beneath_attr rule{
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR, folder.get()};
    if (folder) syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  syscall(SYS_landlock_restrict_self, rules.get(), 0);
}

}  // namespace heapledger::os
