#include "interposer/platform/sandbox.h"

#include <algorithm>
#include <array>

#include "collector/wire/seccomp.h"
#include "interposer/platform/file.h"
#include "interposer/platform/kernel.h"

namespace heapledger::sandbox {
namespace {

using wire::seccomp::Verdict;

constexpr std::array kIndispensable = {
    SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rt_sigreturn, SYS_mmap,         SYS_munmap,
    SYS_mprotect,       SYS_madvise,      SYS_futex,        SYS_getpid,       SYS_gettid,
    SYS_tgkill,         SYS_fstat,        SYS_close,        SYS_clock_gettime};

constexpr std::array kOftenPunished = {SYS_mincore, SYS_process_vm_readv, SYS_memfd_create};

constinit bool filter_was_inherited = false;

}  // namespace

bool adapt_to(std::span<const sock_filter> filter) {
  const auto judge = [&](size_t number) {
    return wire::seccomp::Judge(filter, arch::kAuditArchitecture, static_cast<uint32_t>(number))
        .verdict();
  };
  if (!std::ranges::all_of(kIndispensable,
                           [&](size_t number) { return judge(number) == Verdict::kAllows; })) {
    return false;
  }
  for (size_t number = 0; number < forbidden_calls.size(); ++number) {
    if (judge(number) == Verdict::kPunishes) forbidden_calls[number] = true;
  }
  return true;
}

void adapt_to_inherited_filter() {
  // Without /proc there is no telling.
  adapt_to_inherited_filter(number_in_status("/proc/self/status", "Seccomp").value_or(1) != 0);
}

void adapt_to_inherited_filter(bool exists) {
  filter_was_inherited = exists;
  for (const size_t number : kOftenPunished) forbidden_calls[number] = filter_was_inherited;
}

bool has_inherited_filter() { return filter_was_inherited; }

}  // namespace heapledger::sandbox
