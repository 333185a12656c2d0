#include "collector/attach/filters.h"

#include <absl/strings/str_cat.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "collector/wire/seccomp.h"

namespace heapledger::attach {
namespace {

struct NeededCall {
  long number;
  const char* name;
  bool is_harmless_to_try = true;  // With -1 for every argument.
};

// Under any filter the library does without mincore and process_vm_readv.
constexpr auto kNeededCalls = std::to_array<NeededCall>({
    {SYS_memfd_create, "memfd_create"},
    {SYS_socketpair, "socketpair"},
    {SYS_recvmsg, "recvmsg"},
    {SYS_sendmsg, "sendmsg"},
    {SYS_sendto, "sendto"},
    {SYS_recvfrom, "recvfrom"},
    {SYS_getsockopt, "getsockopt"},
    {SYS_setsockopt, "setsockopt"},
    {SYS_ioctl, "ioctl"},
    {SYS_ppoll, "ppoll"},
    {SYS_openat, "openat"},
    {SYS_read, "read"},
    {SYS_pread64, "pread64"},
    {SYS_fstat, "fstat"},
    {SYS_newfstatat, "newfstatat"},
    {SYS_readlinkat, "readlinkat"},
    {SYS_fcntl, "fcntl"},
    {SYS_close, "close"},
    {SYS_mmap, "mmap"},
    {SYS_munmap, "munmap"},
    {SYS_mprotect, "mprotect"},
    {SYS_madvise, "madvise"},
    {SYS_futex, "futex"},
    {SYS_prlimit64, "prlimit64"},
    {SYS_prctl, "prctl"},
    {SYS_getrandom, "getrandom"},
    {SYS_getpid, "getpid"},
    {SYS_getppid, "getppid"},
    {SYS_gettid, "gettid"},
    {SYS_tgkill, "tgkill"},
    {SYS_rt_sigprocmask, "rt_sigprocmask"},
    {SYS_rt_sigaction, "rt_sigaction"},
    {SYS_rt_sigpending, "rt_sigpending"},
    {SYS_nanosleep, "nanosleep"},
    {SYS_clock_gettime, "clock_gettime"},
    {SYS_sched_yield, "sched_yield"},
    {SYS_clone, "clone"},
    {SYS_exit, "exit", false},
    {SYS_rt_sigreturn, "rt_sigreturn", false},
    {SYS_restart_syscall, "restart_syscall", false},
});

constexpr const char* kStartWithPreload = "start it with the preload instead";

using Kind = std::pair<uint64_t, uint64_t>;  // The mode, and how many filters.

Kind kind_in(const std::string& folder) {
  const ProcessStatus status(folder);
  return {status.number("Seccomp"), status.number("Seccomp_filters")};
}

absl::Status punishment(const Target& target, const char* call) {
  return target.refusal(
      absl::StrCat("its seccomp filter does not allow ", call,
                   ", which attach needs; allow that call (systemd: SystemCallFilter=), or ",
                   kStartWithPreload));
}

// As under `docker exec`. Anything that the target had added would count as one more.
bool has_our_filters(const Target& target) {
  const Kind ours = kind_in("/proc/self");
  return ours.second != 0 && ours == kind_in(target.path("")) &&
         os::read_start("/proc/self/cgroup", 4096) == os::read_start(target.path("/cgroup"), 4096);
}

absl::Status try_calls_in_child(const Target& target) {
  for (const NeededCall& call : kNeededCalls) {
    const pid_t child = call.is_harmless_to_try ? fork() : -1;
    if (child == 0) {
      const rlimit no_core_dump{};
      setrlimit(RLIMIT_CORE, &no_core_dump);
      syscall(call.number, -1L, -1L, -1L, -1L, -1L, -1L);
      _exit(0);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child && status != 0)
      return punishment(target, call.name);
  }
  return absl::OkStatus();
}

bool can_read_filters() {
  constexpr int kSystemAdministration = 21;
  const ProcessStatus ours("/proc/self");
  return ours.number("Seccomp") == 0 &&
         (ours.number("CapEff", 16) >> kSystemAdministration & 1) != 0;
}

absl::Status unreadable(const Target& target) {
  return target.refusal(
      "it has a seccomp filter, which may kill it for attach's system calls and takes the "
      "capability CAP_SYS_ADMIN to read; attach as root from the host, or add --trust-seccomp if "
      "that is the usual filter of Docker, Kubernetes or systemd's @system-service");
}

}  // namespace

absl::Status check_kind_of_filters(const Target& target, bool is_trusted) {
  const Kind kind = kind_in(target.path(""));
  for (const pid_t thread : target.threads()) {
    const Kind other = kind_in(target.path_of_thread(thread));
    if (other.first == SECCOMP_MODE_STRICT)
      return target.refusal("it is in seccomp's strict mode, which allows no recording");
    if (other != kind && ProcessStatus(target.path_of_thread(thread)))
      return target.refusal(
          absl::StrCat("its threads have different seccomp filters, which may kill it for attach's "
                       "system calls; ",
                       kStartWithPreload));
  }
  if (kind.first == 0 || can_read_filters()) return absl::OkStatus();
  if (has_our_filters(target)) return try_calls_in_child(target);
  return is_trusted ? absl::OkStatus() : unreadable(target);
}

absl::Status check_filters(const Target& target, const Tracee& tracee, bool is_trusted) {
  if (kind_in(target.path("")).first == 0 || !can_read_filters()) return absl::OkStatus();
  std::vector<sock_filter> filter(BPF_MAXINSNS);
  for (unsigned long index = 0;; ++index) {
    const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tracee.id(), index, filter.data());
    if (length < 0) return errno == ENOENT || is_trusted ? absl::OkStatus() : unreadable(target);
    for (const NeededCall& call : kNeededCalls) {
      wire::seccomp::Judge judge({filter.data(), static_cast<size_t>(length)},
                                 machine::kAuditArchitecture, call.number);
      const wire::seccomp::Verdict verdict = judge.verdict();
      if (verdict == wire::seccomp::Verdict::kPunishes) return punishment(target, call.name);
      // Others are refused only with some arguments, which a verdict does not tell apart.
      if (verdict == wire::seccomp::Verdict::kRefuses && call.number == SYS_memfd_create)
        return punishment(target, call.name);
    }
  }
}

}  // namespace heapledger::attach
