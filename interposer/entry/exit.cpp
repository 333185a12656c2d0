// The calls that end a process.
#include <unistd.h>

#include <cstdlib>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/gate.h"
#include "interposer/lifecycle/startup.h"

namespace heapledger {

HEAPLEDGER_EXPORT void exit(int status) noexcept {
  arch::Registers registers{};
  arch::capture_registers(registers);
  if (!has_started_up() || (!Gate::is_shut() && owns_state()))
    register_with_libc();  // A library's constructor may exit.
  ending::exit_was_called(registers);
  HEAPLEDGER_NEXT(exit)(status);
  __builtin_unreachable();
}

HEAPLEDGER_EXPORT void _exit(int status) {
  ending::by_exit(status);
  HEAPLEDGER_NEXT(_exit)(status);
  __builtin_unreachable();
}

HEAPLEDGER_EXPORT void _Exit(int status) noexcept { _exit(status); }

// Unlike atexit, it belongs to no library, so one from an early constructor would run after ours.
HEAPLEDGER_EXPORT int on_exit(void (*function)(int, void*), void* argument) noexcept {
  register_with_libc();
  return HEAPLEDGER_NEXT(on_exit)(function, argument);
}

// Its parent leaves by a call within libc, which we do not see.
HEAPLEDGER_EXPORT int daemon(int keep_folder, int keep_descriptors) noexcept {
  const auto attempt = ending::Attempt::to_exit();
  return HEAPLEDGER_NEXT(daemon)(keep_folder, keep_descriptors);
}

}  // namespace heapledger
