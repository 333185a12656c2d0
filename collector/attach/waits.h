// What a thread is waiting in, and how little it would notice of being stopped there.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>

#include "collector/attach/machine.h"
#include "collector/attach/target.h"

namespace heapledger::attach {

struct Wait {
  machine::SystemCall call;
  uint64_t stack_pointer = 0;
  uint64_t after = 0;                  // Its instruction.
  uint64_t sleeps = 0;                 // How often the thread had gone to sleep.
  std::chrono::microseconds so_far{};  // At least. Only for a call whose timeout we must shorten.
};

// From the best.
enum class Fitness : uint8_t {
  kUnnoticed,  // The kernel goes on with the call as if nothing had happened.
  kRepeated,   // We may have to make it again.
  kRunning,    // It may start any call meanwhile.
  kDelayed,    // If it has a timeout, that starts again.
  kUnfit,      // It may hold a lock of libc's, or return with part of its data.
};

struct Look {
  Fitness fitness = Fitness::kUnfit;
  std::optional<Wait> wait{};
};

Look look_at(const Target& target, pid_t thread);
Fitness fitness_in(const machine::SystemCall& call);

// Fills in `so_far`. It takes a moment, so only for a thread that is about to be stopped.
void measure(const Target& target, pid_t thread, Wait& wait);

// With what is left of its timeout, as far as that can be changed.
machine::SystemCall shortened(const Wait& wait);

}  // namespace heapledger::attach
