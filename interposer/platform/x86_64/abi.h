// x86-64: the conventions in which other architectures differ.
#pragma once

#include <csignal>
#include <cstddef>
#include <optional>

#include "interposer/platform/x86_64/arch.h"

namespace heapledger::arch {

inline constexpr uint32_t kRelocationTlsDescriptor = R_X86_64_TLSDESC;
inline constexpr size_t kGeneralRegisters = 17;

// Whether a call leaves the return address in a register, where a function may keep it.
inline constexpr bool kHasLinkRegister = false;
// Whether the caller's stack pointer lies just above the saved frame pointer and return address.
inline constexpr bool kFrameRecordEndsFrame = true;
// Of the thread pointer (process/thread_layout.h).
inline constexpr bool kThreadStorageLiesAbove = false;
// What __builtin_trap raises.
inline constexpr int kTrapSignal = SIGILL;

// Removes the signature from a return address.
inline uintptr_t code_address(uintptr_t return_address) { return return_address; }

// Where the kernel has saved the interrupted registers, from the stack pointer that a signal
// handler returns with.
struct SignalFrame {
  int32_t pc = 0;
  int32_t sp = 0;
  int32_t fp = 0;
  int32_t link = 0;
};

inline Frame caller_at_entry(const ucontext_t& context) {
  return caller_at_entry(interrupted_frame(context));
}

inline uintptr_t link_register(const ucontext_t& /*context*/) { return 0; }

// If `address` is in or just before a signal's trampoline whose unwind data cannot be relied on.
inline std::optional<SignalFrame> undescribed_signal_frame(uintptr_t /*address*/) {
  return std::nullopt;
}

// Whether a SIGSEGV or SIGBUS is for an address that no program can have.
inline bool fault_was_wild(const siginfo_t& info) { return info.si_code == SI_KERNEL; }

// The function of a TLS descriptor whose second word is the offset from the thread pointer.
extern "C" void heapledger_static_tls_offset();

}  // namespace heapledger::arch
