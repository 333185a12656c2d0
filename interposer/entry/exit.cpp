// The calls that end a process, and those that register handlers with libc.
#include <unistd.h>

#include <cstdlib>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/lifecycle/driver_exit.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/startup.h"

namespace heapledger {

HEAPLEDGER_EXPORT void exit(int status) noexcept {
  arch::Registers registers{};
  arch::capture_registers(registers);
  register_with_libc();  // A library's constructor may exit.
  ending::exit_was_called(registers);
  // Clang makes noreturn a part of the type of exit, and yet gives that type no name of its own.
  static constinit elf::Next<void(int)> next("exit");
  next(status);
  __builtin_unreachable();
}

HEAPLEDGER_EXPORT void _exit(int status) {
  ending::by_exit(status);
  static constinit elf::Next<void(int)> next("_exit");
  next(status);
  __builtin_unreachable();
}

HEAPLEDGER_EXPORT void _Exit(int status) noexcept { _exit(status); }

// Other libraries' constructors run before ours, and their handlers would otherwise run after ours.
HEAPLEDGER_EXPORT int on_exit(void (*function)(int, void*), void* argument) noexcept {
  register_with_libc();
  const int result = HEAPLEDGER_NEXT(on_exit)(function, argument);
  driver_exit::stay_first(nullptr);
  return result;
}

HEAPLEDGER_EXPORT int __cxa_atexit(void (*function)(void*), void* argument, void* module) noexcept {
  static constinit elf::Next<int(void (*)(void*), void*, void*)> next("__cxa_atexit");
  register_with_libc();
  const int result = next(function, argument, module);
  driver_exit::stay_first(module);
  return result;
}

// Before Linux 4.14 it is our fork handler that resets a child's state, so it has to be the first.
HEAPLEDGER_EXPORT int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                        void* module) noexcept {
  static constinit elf::Next<decltype(__register_atfork)> next("__register_atfork");
  register_with_libc();
  return next(prepare, parent, child, module);
}

// Its parent leaves by a call within libc, which we do not see.
HEAPLEDGER_EXPORT int daemon(int keep_folder, int keep_descriptors) noexcept {
  const auto attempt = ending::Attempt::to_exit();
  return HEAPLEDGER_NEXT(daemon)(keep_folder, keep_descriptors);
}

}  // namespace heapledger
