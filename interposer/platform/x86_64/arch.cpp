#include "interposer/platform/x86_64/arch.h"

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

bool interrupted_a_system_call(const ucontext_t& context) {
  constexpr uint16_t kSyscallInstruction = 0x050f;
  uint16_t previous = 0;
  return context.uc_mcontext.gregs[REG_RAX] == -EINTR &&
         safe_load(interrupted_frame(context).pc - sizeof previous, previous) &&
         previous == kSyscallInstruction;
}

}  // namespace heapledger::arch
