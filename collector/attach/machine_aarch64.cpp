#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "collector/attach/machine.h"

// x19 has the first step, and x20 __errno_location. The last call carries the frame's arguments,
// and stores its result there, for turn_into_call.
asm(R"(
        .pushsection .rodata
        .balign 4
        .globl heapledger_stub, heapledger_stub_end
        .hidden heapledger_stub, heapledger_stub_end
heapledger_stub:
        blr x20
        mov x20, x0
        ldr w21, [x0]
1:      ldp x9, x16, [x19], 64
        cbz x9, 2f
        ldr x9, [x9]
        cbz x9, 1b
        ldp x0, x1, [x19, -48]
        ldp x2, x3, [x19, -32]
        ldp x4, x22, [x19, -16]
        ldr x0, [x0]
        ldr x1, [x1]
        ldr x2, [x2]
        ldr x3, [x3]
        ldr x4, [x4]
        ldr x16, [x16]
        blr x16
        str x0, [x22]
        b 1b
2:      str w21, [x20]
3:      ldp x0, x1, [sp, 312]
        ldp x2, x3, [sp, 328]
        ldp x4, x5, [sp, 344]
        ldp x6, x7, [sp, 360]
        mov x8, 139
        svc 0
        str x0, [sp, 312]
        ldr x0, [sp, 568]
        add x0, x0, 4
        str x0, [sp, 568]
        b 3b
heapledger_stub_end:
        .popsection
)");
extern "C" const uint8_t heapledger_stub[];      // NOLINT
extern "C" const uint8_t heapledger_stub_end[];  // NOLINT

namespace heapledger::attach::machine {
namespace {

constexpr uint32_t kSystemCall = 0xd4000001;
constexpr uint64_t kCallBytes = 4;

struct Frame {
  siginfo_t cause;
  ucontext_t context;
};
static_assert(SYS_rt_sigreturn == 139 && offsetof(Frame, context.uc_mcontext.regs) == 312 &&
              offsetof(Frame, context.uc_mcontext.pc) == 568);

// What ptrace has before the registers of SVE and SME.
struct VectorHeader {
  static constexpr uint16_t kIsLive = 1;
  uint32_t bytes = 0;
  uint32_t most_bytes = 0;
  uint16_t vector_bytes = 0;
  uint16_t longest_vector = 0;
  uint16_t flags = 0;
  uint16_t reserved = 0;
};

VectorHeader header_in(std::span<const uint8_t> set) {
  VectorHeader header;
  if (set.size() >= sizeof header) std::memcpy(&header, set.data(), sizeof header);
  return header;
}

}  // namespace

uint64_t program_counter(const Registers& registers) { return registers.pc; }
uint64_t stack_pointer(const Registers& registers) { return registers.sp; }

uint64_t thread_pointer(pid_t thread, const Registers& /*registers*/) {
  uint64_t pointer = 0;
  const Bytes set = read_set(thread, NT_ARM_TLS, sizeof pointer);
  std::ranges::copy(set, reinterpret_cast<uint8_t*>(&pointer));
  return pointer;
}

std::vector<uint64_t> in_dwarf_order(const Registers& registers) {
  std::vector<uint64_t> all(std::begin(registers.regs), std::end(registers.regs));
  all[30] &= kAddressMask;
  all.push_back(registers.sp);
  return all;
}

SystemCall call_in(const Registers& registers) {
  SystemCall call = {static_cast<long>(registers.regs[8]), {}};
  std::copy_n(registers.regs, call.arguments.size(), call.arguments.begin());
  return call;
}

long result_in(const Registers& registers) { return static_cast<long>(registers.regs[0]); }
void set_result(Registers& registers, long result) { registers.regs[0] = result; }
void set_fourth_argument(Registers& registers, uint64_t value) { registers.regs[3] = value; }

// The kernel has already stepped back for a call that it will make again.
std::optional<Interruption> interruption_in(const Registers& registers, uint64_t code) {
  if (code >> 32 == kSystemCall) return Interruption{registers.pc + kCallBytes, false};
  if (static_cast<uint32_t>(code) != kSystemCall || result_in(registers) != -EINTR)
    return std::nullopt;
  return Interruption{registers.pc, true};
}

void ask_for_repeat(Registers& registers, uint64_t first_argument) {
  registers.pc -= kCallBytes;
  registers.regs[0] = first_argument;
}

std::optional<long> number_for_repeat(const Registers& registers) {
  const long number = call_in(registers).number;
  const bool may_have_timeout =
      number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_futex;
  return may_have_timeout ? std::nullopt : std::optional(number);
}

Registers before_repeat(const Registers& registers) { return registers; }

// Those of Neon, and then those of SVE if they are in use.
Bytes read_vectors(pid_t thread) {
  constexpr int kMatrix = 0x40c;
  constexpr int kStreaming = 0x40b;
  constexpr int kGuardedStack = 0x410;
  constexpr size_t kLongestVectorInFrame = 64;
  const Bytes guarded_stack = read_set(thread, kGuardedStack, 24);
  Bytes scalable = read_set(thread, NT_ARM_SVE, 16 << 10);
  const VectorHeader header = header_in(scalable);
  if ((header.flags & VectorHeader::kIsLive) == 0) scalable.clear();
  if ((!guarded_stack.empty() && (guarded_stack[0] & 1) != 0) ||
      header_in(read_set(thread, kMatrix, sizeof header)).bytes > sizeof header ||
      (header_in(read_set(thread, kStreaming, sizeof header)).flags & VectorHeader::kIsLive) != 0 ||
      (!scalable.empty() && header.vector_bytes > kLongestVectorInFrame)) {
    return {};
  }
  Bytes vectors = read_set(thread, NT_PRFPREG, sizeof(user_fpsimd_struct));
  vectors.insert(vectors.end(), scalable.begin(), scalable.end());
  return vectors;
}

Bytes signal_frame(const Context& context, uint64_t /*address*/) {
  Frame frame{};
  frame.context.uc_stack.ss_flags =
      SS_ONSTACK | SS_DISABLE;  // Invalid, so the alternate stack stays.
  std::memcpy(&frame.context.uc_sigmask, &context.blocked_signals, sizeof context.blocked_signals);
  mcontext_t& saved = frame.context.uc_mcontext;
  std::ranges::copy(context.registers.regs, saved.regs);
  saved.sp = context.registers.sp;
  saved.pc = context.registers.pc;
  saved.pstate = context.registers.pstate;

  user_fpsimd_struct neon{};
  std::memcpy(&neon, context.vectors.data(), sizeof neon);
  fpsimd_context neon_record = {{FPSIMD_MAGIC, sizeof neon_record}, neon.fpsr, neon.fpcr, {}};
  std::memcpy(neon_record.vregs, neon.vregs, sizeof neon.vregs);
  std::memcpy(saved.__reserved, &neon_record, sizeof neon_record);
  if (const auto scalable = std::span(context.vectors).subspan(sizeof neon); !scalable.empty()) {
    sve_context record{};
    record.vl = header_in(scalable).vector_bytes;
    const unsigned quadwords = sve_vq_from_vl(record.vl);
    record.head = {SVE_MAGIC,
                   static_cast<uint32_t>(SVE_SIG_CONTEXT_SIZE(quadwords) + 15) / 16 * 16};
    std::memcpy(saved.__reserved + sizeof neon_record, &record, sizeof record);
    std::memcpy(saved.__reserved + sizeof neon_record + SVE_SIG_REGS_OFFSET,
                &scalable[sizeof(VectorHeader)], SVE_SIG_REGS_SIZE(quadwords));
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(&frame);
  return {bytes, bytes + sizeof frame};
}

std::span<const uint8_t> stub() { return {heapledger_stub, heapledger_stub_end}; }

void enter_stub(Registers& registers, uint64_t stub, uint64_t frame, uint64_t steps,
                uint64_t errno_location) {
  constexpr uint64_t kBranchType = 0xc00;
  registers.pc = stub;
  registers.sp = frame;
  registers.regs[19] = steps;
  registers.regs[20] = errno_location;
  registers.pstate &= ~kBranchType;
}

bool turn_into_call(pid_t thread, const Context& context, long number) {
  Registers entering = context.registers;
  entering.pc += kCallBytes;
  entering.regs[8] = number;
  const auto short_number = static_cast<int>(number);
  return write_set(thread, NT_PRFPREG, context.vectors.data(), sizeof(user_fpsimd_struct)) &&
         write_set(thread, NT_ARM_SYSTEM_CALL, &short_number, sizeof short_number) &&
         write_set(thread, NT_PRSTATUS, &entering, sizeof entering);
}

}  // namespace heapledger::attach::machine
