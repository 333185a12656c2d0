// What attach must know of the processor. There is a file for each. Threads here are in a ptrace
// stop.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace heapledger::attach::machine {

#ifdef __x86_64__
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
inline constexpr uint64_t kAddressMask = ~uint64_t{0};
inline constexpr bool kLosesFirstArgument = false;
#else
inline constexpr uint16_t kElfMachine = EM_AARCH64;
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;
inline constexpr uint64_t kAddressMask = (uint64_t{1} << 48) - 1;  // Without a signature.
inline constexpr bool kLosesFirstArgument = true;                  // Of a system call, to its result.
#endif

using Registers = user_regs_struct;
using Bytes = std::vector<uint8_t>;

struct SystemCall {
  long number = -1;
  std::array<uint64_t, 6> arguments{};

  bool operator==(const SystemCall&) const = default;
};

// Empty on failure.
inline Bytes read_set(pid_t thread, int type, size_t most_bytes) {
  Bytes bytes(most_bytes);
  iovec room = {bytes.data(), bytes.size()};
  bytes.resize(ptrace(PTRACE_GETREGSET, thread, type, &room) == 0 ? room.iov_len : 0);
  return bytes;
}

inline bool write_set(pid_t thread, int type, const void* data, size_t bytes) {
  iovec source = {const_cast<void*>(data), bytes};
  return ptrace(PTRACE_SETREGSET, thread, type, &source) == 0;
}

uint64_t program_counter(const Registers& registers);
uint64_t stack_pointer(const Registers& registers);
uint64_t thread_pointer(pid_t thread, const Registers& registers);
// From DWARF's register 0 on.
std::vector<uint64_t> in_dwarf_order(const Registers& registers);

// At the entry of a system call, and just after one.
SystemCall call_in(const Registers& registers);
long result_in(const Registers& registers);
void set_result(Registers& registers, long result);
void set_fourth_argument(Registers& registers, uint64_t value);

// The program counter after a system call's instruction, if the stop has cut that call short.
struct Interruption {
  uint64_t after = 0;
  bool has_failed = false;  // With EINTR. Otherwise the kernel will make it again.
};
// `code` has the four bytes before the program counter, and the four at it.
std::optional<Interruption> interruption_in(const Registers& registers, uint64_t code);

// Makes the kernel repeat a call that has failed so.
void ask_for_repeat(Registers& registers, uint64_t first_argument);

// For a call that the kernel will make again: the number that it will use. A wait with a timeout
// goes on through restart_syscall. Empty if only letting it happen will tell.
std::optional<long> number_for_repeat(const Registers& registers);

// As the thread would have them just before the instruction of that call.
Registers before_repeat(const Registers& registers);

// All of a thread that rt_sigreturn restores.
struct Context {
  Registers registers{};
  Bytes vectors;
  uint64_t blocked_signals = 0;
};
// Empty if it has any that a signal's frame cannot be made for.
Bytes read_vectors(pid_t thread);

// For an `address` that is a multiple of 64.
Bytes signal_frame(const Context& context, uint64_t address);

// Code that makes a list of calls (script.h), puts errno back and then returns through the frame
// at its stack pointer.
std::span<const uint8_t> stub();
void enter_stub(Registers& registers, uint64_t stub, uint64_t frame, uint64_t steps,
                uint64_t errno_location);

// At the entry of the stub's rt_sigreturn, which would lose what the kernel knows of a timeout:
// turns it into the call that `context` is about to make, under `number`. The thread is sound after
// each step.
bool turn_into_call(pid_t thread, const Context& context, long number);

}  // namespace heapledger::attach::machine
