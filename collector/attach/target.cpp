#include "collector/attach/target.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "collector/attach/machine.h"
#include "collector/os/elf_facts.h"
#include "collector/wire/attach.h"
#include "collector/wire/option_values.h"

namespace heapledger::attach {
namespace {

constexpr size_t kLongestStatus = 16 << 10;

std::string name_in(const std::string& folder) {
  std::string name = os::read_start(folder + "/comm", 64);
  if (!name.empty()) name.pop_back();
  return name;
}

std::vector<pid_t> all_threads(const Target& target) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(target.path("/task"), error);
       entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    uint64_t thread = 0;
    if (wire::parse_number(entry->path().filename().string(), 10, thread))
      threads.push_back(static_cast<pid_t>(thread));
  }
  return threads;
}

// Real, effective and saved must all be ours.
bool has_only_id(std::string_view ids, uint32_t ours) {
  return ids.starts_with(absl::StrCat(ours, "\t", ours, "\t", ours, "\t"));
}

}  // namespace

ProcessStatus::ProcessStatus(const std::string& folder)
    : text_(os::read_start(folder + "/status", kLongestStatus)) {}

std::string_view ProcessStatus::text(std::string_view label) const {
  for (std::string_view lines = text_; !lines.empty();) {
    std::string_view line = wire::take_until(lines, '\n');
    if (wire::take_until(line, ':') == label)
      return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  }
  return {};
}

uint64_t ProcessStatus::number(std::string_view label, unsigned base) const {
  const std::string_view line = text(label);
  uint64_t value = 0;
  return wire::parse_number(line.substr(0, line.find_first_of(" \t")), base, value) ? value : 0;
}

absl::StatusOr<Target> Target::open(pid_t pid) {
  Target target;
  const ProcessStatus status(absl::StrCat("/proc/", pid));
  if (!status) {
    return absl::NotFoundError(
        absl::StrCat("there is no process ", pid,
                     " here; one in a container has another ID outside it, which ps shows"));
  }
  target.pid_ = static_cast<pid_t>(status.number("Tgid"));
  target.name_ = name_in(target.path(""));
  if (target.pid_ == getpid()) return target.refusal("that is this command itself");
  if (status.text("VmSize").empty()) {
    return target.refusal(!status.text("State").starts_with('Z') ? "it is a thread of the kernel"
                          : status.number("Threads") > 1
                              ? "its first thread has ended; start it with the preload instead"
                              : "it has ended");
  }
  target.memory_.reset(::open(target.path("/mem").c_str(), O_RDWR | O_CLOEXEC));
  if (!target.memory_) return target.refusal(target.why_not_permitted());
  target.handle_.reset(static_cast<int>(syscall(SYS_pidfd_open, target.pid_, 0)));
  // Without a descriptor of that number, this fails in one way only.
  if (!target.handle_ ||
      (syscall(SYS_pidfd_getfd, target.handle(), INT32_MAX, 0) < 0 && errno != EBADF)) {
    return target.refusal(errno == ENOSYS && ProcessStatus("/proc/self").number("Seccomp") == 0
                              ? "attach needs Linux 5.6 or later; start it with the preload instead"
                              : target.why_not_permitted());
  }
  for (const std::string& why : {target.why_not_loadable(), target.why_not_ready()}) {
    if (!why.empty()) return target.refusal(why);
  }
  return target;
}

std::string Target::why_not_permitted() const {
  const ProcessStatus ours("/proc/self");
  const ProcessStatus theirs(path(""));
  if (!theirs) return "it has ended";
  const bool may_trace_all = (ours.number("CapEff", 16) >> CAP_SYS_PTRACE & 1) != 0;
  const std::string remedy = geteuid() == 0 ? "give this container that capability (docker run "
                                              "--cap-add SYS_PTRACE), or attach from its host"
                                            : "run heapledger with sudo";
  const std::string yama = os::read_start("/proc/sys/kernel/yama/ptrace_scope", 1);
  if (yama == "3")
    return "Yama forbids ptrace until the next boot (kernel.yama.ptrace_scope is 3); start it with "
           "the preload instead";
  if (!may_trace_all) {
    if (!has_only_id(theirs.text("Uid"), getuid()) || !has_only_id(theirs.text("Gid"), getgid())) {
      return absl::StrCat("it runs as another user or group (uid ", theirs.number("Uid"), ", gid ",
                          theirs.number("Gid"), "), and that takes the capability CAP_SYS_PTRACE; ",
                          remedy);
    }
    struct stat memory {};
    const bool is_dumpable = stat(path("/mem").c_str(), &memory) == 0 && memory.st_uid == getuid();
    if (!is_dumpable || (theirs.number("CapPrm", 16) & ~ours.number("CapPrm", 16)) != 0) {
      return absl::StrCat(is_dumpable ? "it has capabilities that this command lacks"
                                      : "it is not dumpable, as after a change of user",
                          ", so it takes the capability CAP_SYS_PTRACE; ", remedy);
    }
    if (yama == "1" || yama == "2") {
      return absl::StrCat("Yama (kernel.yama.ptrace_scope is ", yama,
                          ") allows it only with the capability CAP_SYS_PTRACE; ", remedy,
                          ", or have that setting made 0");
    }
  }
  if (ours.number("Seccomp") != 0)
    return "a seccomp filter on this command forbids it; attach from the host, or give this "
           "container CAP_SYS_PTRACE (docker run --cap-add SYS_PTRACE)";
  return absl::StrCat(
      "the kernel refuses; it may not be dumpable, lie in another user namespace, or be guarded by "
      "SELinux or AppArmor; ",
      may_trace_all ? "attach as root from the host"
                    : "that takes the capability CAP_SYS_PTRACE, so " + remedy);
}

std::string Target::why_not_loadable() const {
  constexpr size_t kMostMapBytes = 16 << 20;
  const os::Descriptor program(::open(path("/exe").c_str(), O_RDONLY | O_CLOEXEC));
  const std::optional<os::ElfFacts> facts =
      program ? os::read_elf_facts(program.get()) : std::nullopt;
  if (facts && (!facts->is_64_bit || facts->machine != machine::kElfMachine))
    return "it is a 32-bit program or one for another processor, which heapledger cannot record";
  const std::string maps = os::read_start(path("/maps"), kMostMapBytes);
  if (absl::StrContains(maps, "/ld-musl-") ||
      (facts && absl::StrContains(facts->interpreter, "musl")))
    return "it uses musl, and heapledger needs glibc; use a build or an image for glibc";
  std::error_code error;
  const bool is_loader =
      std::filesystem::read_symlink(path("/exe"), error).filename().string().starts_with("ld-");
  if (facts && facts->interpreter.empty() && !is_loader)
    return "it is linked statically, so no library can be loaded into it; link it dynamically (Go: "
           "CGO_ENABLED=1)";
  return "";
}

std::string Target::why_not_ready() const {
  for (const pid_t thread : all_threads(*this)) {
    const ProcessStatus status(path_of_thread(thread));
    if (const uint64_t tracer = status.number("TracerPid")) {
      return absl::StrCat("a debugger or tracer has it, ", name_in(absl::StrCat("/proc/", tracer)),
                          " (pid ", tracer, "); detach that first");
    }
    if (status.text("State").starts_with('T')) return "it is stopped; let it go on with kill -CONT";
    if (absl::StrContains(std::string(status.text("x86_Thread_features")), "shstk"))
      return "it runs with a shadow stack; start it with the preload instead";
  }
  return "";
}

std::string Target::path(std::string_view entry) const {
  return absl::StrCat("/proc/", pid_).append(entry);
}

std::string Target::path_of_thread(pid_t thread, std::string_view entry) const {
  return absl::StrCat("/proc/", pid_, "/task/", thread).append(entry);
}

bool Target::has_ended(std::chrono::milliseconds patience) const {
  pollfd ended = {handle(), POLLIN, 0};
  return poll(&ended, 1, static_cast<int>(patience.count())) > 0;
}

std::vector<pid_t> Target::threads() const {
  std::vector<pid_t> threads = all_threads(*this);
  std::erase_if(threads, [&](pid_t thread) {
    const std::string name = name_in(path_of_thread(thread));
    return thread != pid_ && (name == wire::kThreadName || name.starts_with("iou-"));
  });
  return threads;
}

std::vector<pid_t> Target::children() const {
  std::vector<pid_t> children;
  for (const pid_t thread : all_threads(*this)) {
    std::istringstream list(os::read_start(path_of_thread(thread, "/children"), kLongestStatus));
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

absl::Status Target::refusal(const std::string& why) const {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot attach to ", name_, " (pid ", pid_, "): ", why));
}

absl::Status Target::ptrace_refusal() const {
  const std::string why = why_not_ready();
  return refusal(why.empty() ? why_not_permitted() : why);
}

bool Target::read(uint64_t address, std::span<uint8_t> bytes) const {
  return pread(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

bool Target::write(uint64_t address, std::span<const uint8_t> bytes) const {
  return pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

absl::StatusOr<os::Descriptor> Target::copy_descriptor(int number) const {
  os::Descriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, handle(), number, 0)));
  if (!copy)
    return refusal(absl::StrCat("its descriptor cannot be copied: ", std::strerror(errno)));
  return copy;
}

}  // namespace heapledger::attach
