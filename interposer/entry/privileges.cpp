// The calls that change a thread's credentials, namespaces or permitted system calls. The timer
// thread steps aside for them, so that it neither makes them fail nor keeps what the program gives
// up. Also syscall(), by which programs reach these and other calls that we wrap.
#include <grp.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/descriptors.h"
#include "interposer/entry/export.h"
#include "interposer/entry/memory_locks.h"
#include "interposer/hooks/announcements.h"
#include "interposer/hooks/hooks.h"
#include "interposer/lifecycle/attach.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/platform/sandbox.h"

extern "C" int capset(void* header, const void* data);

namespace heapledger {
namespace {

// A forked child sets itself up first, while it can still reach the collector and /proc.
template <class Call>
auto without_timer(Call call) {
  if (ReentrancyGuard::refuses_all()) return call();
  ensure_set_up();
  const timer::StepAside aside;
  return call();
}

using Arguments = std::array<long, 6>;

Arguments take_arguments(va_list& list) {
  Arguments arguments{};
  for (long& argument : arguments) argument = va_arg(list, long);
  return arguments;
}

// Libraries probe for seccomp with a null filter.
bool enters_sandbox(long number, const Arguments& argument) {
  if (number == SYS_prctl) {
    return argument[0] == PR_SET_SECCOMP &&
           (argument[1] == SECCOMP_MODE_STRICT || argument[2] != 0);
  }
  return argument[0] == SECCOMP_SET_MODE_STRICT
             ? argument[1] == 0 && argument[2] == 0
             : argument[0] == SECCOMP_SET_MODE_FILTER && argument[2] != 0;
}

// `program` is the filter's address, or 0 for the strict mode.
bool can_work_under(long program) {
  sock_fprog header{};
  return safe_load(static_cast<uintptr_t>(program), header) && header.len != 0 &&
         is_readable(address_of(header.filter)) &&
         is_readable(address_of(&header.filter[header.len - 1])) &&
         (is_vfork_child() || sandbox::adapt_to({header.filter, header.len}));
}

bool restricts_thread(long prctl_option) {
  return prctl_option == PR_SET_NO_NEW_PRIVS || prctl_option == PR_CAPBSET_DROP ||
         prctl_option == PR_SET_SECUREBITS;
}

long call_through(long number, const Arguments& with) {
  return HEAPLEDGER_NEXT(syscall)(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

[[gnu::noinline]] long call_restricting(long number, const Arguments& argument) {
  const bool is_filter = number == SYS_seccomp || number == SYS_prctl;
  const bool is_sandbox = is_filter && enters_sandbox(number, argument);
  if (is_filter && !is_sandbox && !(number == SYS_prctl && restricts_thread(argument[0]))) {
    return call_through(number, argument);
  }
  return without_timer([&] {
    if (is_sandbox && !ReentrancyGuard::refuses_all() && !can_work_under(argument[2]))
      ending::before_sandbox();
    return call_through(number, argument);
  });
}

[[gnu::noinline]] long call_closing(long number, const Arguments& argument) {
  if (number == SYS_close_range) {
    return descriptors::close_around(
        static_cast<unsigned>(argument[0]), static_cast<unsigned>(argument[1]),
        [&](unsigned first, unsigned last) {
          return static_cast<int>(call_through(number, {first, last, argument[2]}));
        });
  }
  if (descriptors::is_hidden(static_cast<int>(argument[0]))) return call_through(number, {-1});
  if (number != SYS_close) descriptors::vacate(static_cast<int>(argument[1]));
  return call_through(number, argument);
}

HEAPLEDGER_LASTING constinit uintptr_t original_prctl = 0;

uintptr_t call_without_timer(const hooks::Hook& hook, const hooks::Arguments& arguments,
                             const arch::Frame& /*caller*/) {
  return without_timer([&] { return hook.call_original(arguments); });
}

// A filter may come by a call that is not hooked, but hardly without the first of these.
int watched_prctl(int option, long second, long third, long fourth, long fifth) {
  if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP) attach::leave_before_sandbox();
  return reinterpret_cast<int (*)(int, ...)>(original_prctl)(option, second, third, fourth, fifth);
}

}  // namespace

void hooks::hook_privileges_late(Library& library) {
  if (&library.map() != elf::libc()) return;
  for (const std::string_view name :
       {"unshare", "setns", "setuid", "setgid", "seteuid", "setegid", "setreuid", "setregid",
        "setresuid", "setresgid", "setgroups", "initgroups", "capset"})
    library.hook(name, {call_without_timer});
  library.replace("prctl", reinterpret_cast<uintptr_t>(watched_prctl), original_prctl);
}

#define HEAPLEDGER_WITHOUT_TIMER(name, parameters, ...)                       \
  HEAPLEDGER_EXPORT int name parameters {                                     \
    return without_timer([&] { return HEAPLEDGER_NEXT(name)(__VA_ARGS__); }); \
  }

HEAPLEDGER_WITHOUT_TIMER(unshare, (int flags) noexcept, flags)
HEAPLEDGER_WITHOUT_TIMER(setns, (int descriptor, int type) noexcept, descriptor, type)
HEAPLEDGER_WITHOUT_TIMER(chroot, (const char* path) noexcept, path)
HEAPLEDGER_WITHOUT_TIMER(setuid, (uid_t id) noexcept, id)
HEAPLEDGER_WITHOUT_TIMER(setgid, (gid_t id) noexcept, id)
HEAPLEDGER_WITHOUT_TIMER(seteuid, (uid_t id) noexcept, id)
HEAPLEDGER_WITHOUT_TIMER(setegid, (gid_t id) noexcept, id)
HEAPLEDGER_WITHOUT_TIMER(setreuid, (uid_t real, uid_t effective) noexcept, real, effective)
HEAPLEDGER_WITHOUT_TIMER(setregid, (gid_t real, gid_t effective) noexcept, real, effective)
HEAPLEDGER_WITHOUT_TIMER(setresuid, (uid_t real, uid_t effective, uid_t saved) noexcept, real,
                         effective, saved)
HEAPLEDGER_WITHOUT_TIMER(setresgid, (gid_t real, gid_t effective, gid_t saved) noexcept, real,
                         effective, saved)
HEAPLEDGER_WITHOUT_TIMER(setgroups, (size_t count, const gid_t* groups) noexcept, count, groups)
HEAPLEDGER_WITHOUT_TIMER(initgroups, (const char* user, gid_t group), user, group)
HEAPLEDGER_WITHOUT_TIMER(capset, (void* header, const void* data), header, data)

// A forked child that is about to give up its descriptors connects while it can.
#define HEAPLEDGER_SET_LIMIT(name, parameters, ...) \
  HEAPLEDGER_EXPORT int name parameters noexcept {  \
    if (resource == RLIMIT_NOFILE) ensure_set_up(); \
    return HEAPLEDGER_NEXT(name)(__VA_ARGS__);      \
  }

HEAPLEDGER_SET_LIMIT(setrlimit, (int resource, const rlimit* limit), resource, limit)
HEAPLEDGER_SET_LIMIT(setrlimit64, (int resource, const rlimit64* limit), resource, limit)

HEAPLEDGER_EXPORT int prctl(int option, ...) noexcept {
  va_list rest;
  va_start(rest, option);
  const Arguments more = take_arguments(rest);
  va_end(rest);
  return static_cast<int>(
      call_restricting(SYS_prctl, {option, more[0], more[1], more[2], more[3]}));
}

HEAPLEDGER_EXPORT long syscall(long number, ...) noexcept {
  va_list rest;
  va_start(rest, number);
  const Arguments arguments = take_arguments(rest);
  va_end(rest);
  switch (number) {
    case SYS_exit_group:
      ending::by_exit(static_cast<int>(arguments[0]));
      break;
    case SYS_getpid:
      if (arguments[0] == HEAPLEDGER_GREETING) {
        *pointer_to<const heapledger_functions*>(arguments[1]) = &functions_for_program();
      }
      break;
    case SYS_mlockall:
      return lock_all_memory(static_cast<int>(arguments[0]));
    case SYS_fcntl:
    case SYS_fstat:
      if (!descriptors::is_hidden(static_cast<int>(arguments[0]))) break;
      errno = EBADF;
      return -1;
    case SYS_close:
    case SYS_close_range:
    case SYS_dup3:
#ifdef SYS_dup2
    case SYS_dup2:
#endif
      return call_closing(number, arguments);
    case SYS_unshare:
    case SYS_setns:
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
    case SYS_capset:
    case SYS_landlock_restrict_self:
    case SYS_prctl:
    case SYS_seccomp:
      return call_restricting(number, arguments);
    default:
      break;
  }
  tls.raw_call = number;
  return call_through(number, arguments);
}

}  // namespace heapledger
