#include "interposer/platform/x86_64/arch.h"

#include <algorithm>
#include <cerrno>

#include "interposer/platform/safe_memory.h"

namespace heapledger::arch {

Registers interrupted_registers(const ucontext_t& context) {
  constexpr std::array<int, 17> kInDwarfOrder = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Registers registers{};
  for (size_t i = 0; i < registers.size(); ++i) {
    registers[i] = static_cast<uintptr_t>(context.uc_mcontext.gregs[kInDwarfOrder[i]]);
  }
  return registers;
}

bool follows_a_call(uintptr_t address) {
  // Generated code may start just there, so a short call is looked for on its own.
  std::array<uint8_t, 7> before{};
  if (!safe_load(address - before.size(), before) && safe_copy(&before[4], address - 3, 3) != 3) {
    return false;
  }
  const auto is_indirect_call = [&](size_t length) {
    const size_t start = before.size() - length;
    return before[start] == 0xff && (before[start + 1] & 0x38) == 0x10;
  };
  return before[2] == 0xe8 || std::ranges::any_of(std::array{2, 3, 4, 6, 7}, is_indirect_call);
}

bool interrupted_a_system_call(const ucontext_t& context) {
  constexpr uint16_t kSyscallInstruction = 0x050f;
  uint16_t previous = 0;
  return context.uc_mcontext.gregs[REG_RAX] == -EINTR &&
         safe_load(interrupted_frame(context).pc - sizeof previous, previous) &&
         previous == kSyscallInstruction;
}

}  // namespace heapledger::arch
