// Stack frames and system calls, in the terms that all architectures share.
#pragma once

#include <array>
#include <cstdint>

namespace heapledger::arch {

// What the unwinder needs to know of one frame.
struct Frame {
  uintptr_t pc = 0;  // As it lies on the stack: it may be signed (code_address).
  uintptr_t sp = 0;
  uintptr_t fp = 0;
};

// Where the kernel has saved the interrupted registers, from the stack pointer that a signal
// handler returns with.
struct SignalFrame {
  int32_t pc = 0;
  int32_t sp = 0;
  int32_t fp = 0;
  int32_t link = 0;
};

struct SystemCall {
  long number = -1;
  std::array<long, 6> arguments{};
};

}  // namespace heapledger::arch
