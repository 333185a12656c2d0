#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "collector/attach/machine.h"

// rbx has the first step, and r12 __errno_location.
asm(R"(
        .pushsection .rodata
        .globl heapledger_stub, heapledger_stub_end
        .hidden heapledger_stub, heapledger_stub_end
heapledger_stub:
        call *%r12
        mov %rax, %r12
        mov (%rax), %r13d
1:      mov (%rbx), %rax
        test %rax, %rax
        jz 3f
        cmpq $0, (%rax)
        je 2f
        mov 16(%rbx), %rdi
        mov (%rdi), %rdi
        mov 24(%rbx), %rsi
        mov (%rsi), %rsi
        mov 32(%rbx), %rdx
        mov (%rdx), %rdx
        mov 40(%rbx), %rcx
        mov (%rcx), %rcx
        mov 48(%rbx), %r8
        mov (%r8), %r8
        mov 8(%rbx), %r11
        xor %eax, %eax
        call *(%r11)
        mov 56(%rbx), %rdx
        mov %rax, (%rdx)
2:      add $64, %rbx
        jmp 1b
3:      mov %r13d, (%r12)
        mov $15, %eax
        syscall
heapledger_stub_end:
        .popsection
)");
extern "C" const uint8_t heapledger_stub[];      // NOLINT
extern "C" const uint8_t heapledger_stub_end[];  // NOLINT

namespace heapledger::attach::machine {
namespace {

static_assert(SYS_rt_sigreturn == 15);
constexpr uint64_t kCallBytes = 2;

// The kernel's own error numbers, which say how a call is made again.
constexpr long kRestartUnlessHandled = -514;
constexpr long kRestartThroughBlock = -516;
constexpr std::array<long, 4> kRestarts = {-512, -513, kRestartUnlessHandled, kRestartThroughBlock};

// In the area of XSAVE.
constexpr size_t kSoftwareBytesAt = 464;
constexpr size_t kFeaturesAt = 512;
constexpr size_t kSmallestArea = 576;

// ptrace gives room for all that the processor has, but a frame may have only what the thread uses.
Bytes vectors_for_frame(Bytes area) {
  uint64_t features = 0;
  std::memcpy(&features, &area[kFeaturesAt], sizeof features);
  uint32_t used = kSmallestArea;
  for (unsigned feature = 2; feature < 64; ++feature) {
    std::array<uint32_t, 4> answer{};
    if ((features >> feature & 1) != 0)
      __get_cpuid_count(0xd, feature, answer.data(), &answer[1], &answer[2], &answer[3]);
    used = std::max(used, answer[0] + answer[1]);
  }
  const _fpx_sw_bytes description = {FP_XSTATE_MAGIC1, used + 4, features | 3, used, {}};
  const uint32_t end_mark = FP_XSTATE_MAGIC2;
  area.resize(used + sizeof end_mark);
  std::memcpy(&area[kSoftwareBytesAt], &description, sizeof description);
  std::memcpy(&area[used], &end_mark, sizeof end_mark);
  return area;
}

}  // namespace

uint64_t program_counter(const Registers& registers) { return registers.rip; }
uint64_t stack_pointer(const Registers& registers) { return registers.rsp; }
uint64_t thread_pointer(pid_t /*thread*/, const Registers& registers) { return registers.fs_base; }

std::vector<uint64_t> in_dwarf_order(const Registers& registers) {
  const Registers& r = registers;
  return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
          r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
}

SystemCall call_in(const Registers& registers) {
  const Registers& r = registers;
  return {static_cast<long>(r.orig_rax), {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
}

long result_in(const Registers& registers) { return static_cast<long>(registers.rax); }
void set_result(Registers& registers, long result) { registers.rax = result; }
void set_fourth_argument(Registers& registers, uint64_t value) { registers.r10 = value; }

std::optional<Interruption> interruption_in(const Registers& registers, uint64_t /*code*/) {
  const long result = result_in(registers);
  if (call_in(registers).number < 0 ||
      (result != -EINTR && std::ranges::count(kRestarts, result) == 0))
    return std::nullopt;
  return Interruption{registers.rip, result == -EINTR};
}

void ask_for_repeat(Registers& registers, uint64_t /*first_argument*/) {
  set_result(registers, kRestartUnlessHandled);
}

std::optional<long> number_for_repeat(const Registers& registers) {
  return result_in(registers) == kRestartThroughBlock ? SYS_restart_syscall
                                                      : call_in(registers).number;
}

Registers before_repeat(const Registers& registers) {
  Registers before = registers;
  before.rip -= kCallBytes;
  before.rax = before.orig_rax;
  return before;
}

Bytes read_vectors(pid_t thread) { return read_set(thread, NT_X86_XSTATE, 64 << 10); }

Bytes signal_frame(const Context& context, uint64_t address) {
  constexpr uint64_t kHasVectorsAndStackSegment = 7;
  constexpr size_t kVectorsAt = (sizeof(ucontext_t) + 63) / 64 * 64;
  const Registers& r = context.registers;
  const std::array saved = {r.r8,
                            r.r9,
                            r.r10,
                            r.r11,
                            r.r12,
                            r.r13,
                            r.r14,
                            r.r15,
                            r.rdi,
                            r.rsi,
                            r.rbp,
                            r.rbx,
                            r.rdx,
                            r.rax,
                            r.rcx,
                            r.rsp,
                            r.rip,
                            r.eflags,
                            r.cs | r.ss << 48};
  static_assert(REG_R8 == 0 && REG_CSGSFS + 1 == saved.size());
  ucontext_t frame{};
  frame.uc_flags = kHasVectorsAndStackSegment;
  frame.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;  // Invalid, so the alternate stack stays.
  std::ranges::copy(saved, frame.uc_mcontext.gregs);
  frame.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(address + kVectorsAt);
  std::memcpy(&frame.uc_sigmask, &context.blocked_signals, sizeof context.blocked_signals);
  Bytes bytes = vectors_for_frame(context.vectors);
  bytes.insert(bytes.begin(), kVectorsAt, 0);
  std::memcpy(bytes.data(), &frame, sizeof frame);
  return bytes;
}

std::span<const uint8_t> stub() { return {heapledger_stub, heapledger_stub_end}; }

void enter_stub(Registers& registers, uint64_t stub, uint64_t frame, uint64_t steps,
                uint64_t errno_location) {
  constexpr uint64_t kDirectionFlag = 0x400;
  registers.rip = stub;
  registers.rsp = frame;
  registers.rbx = steps;
  registers.r12 = errno_location;
  registers.orig_rax = -1;
  registers.eflags &= ~kDirectionFlag;
}

bool turn_into_call(pid_t thread, const Context& context, long number) {
  Registers entering = context.registers;
  entering.rip += kCallBytes;
  entering.orig_rax = number;
  set_result(entering, -ENOSYS);
  return write_set(thread, NT_X86_XSTATE, context.vectors.data(), context.vectors.size()) &&
         write_set(thread, NT_PRSTATUS, &entering, sizeof entering);
}

}  // namespace heapledger::attach::machine
