// Whether `heapledger attach` has loaded the library into a running process, and the gate through
// which that process's calls come in. All of this outlasts a recording (platform/lasting.h).
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "interposer/platform/lasting.h"
#include "interposer/platform/lock.h"

namespace heapledger::attachment {

enum class Stage : uint32_t {
  kOver,      // The hooks are still in place. A forked child finds itself here.
  kChanging,  // One thread is putting them in, or taking them out.
  kRecording,
  kIdle,
};

// In a page that the kernel zeroes in a forked child.
struct Gate {
  std::atomic<Stage> stage;
  std::atomic<int> pid;
  std::atomic<bool> has_keeper;  // A thread of ours waits to take the hooks out.
  Lock fork_lock;                // A child would find the loader's lock held for good.
  struct alignas(64) Count : std::atomic<int> {};
  std::array<Count, 32> visits;
};

[[gnu::visibility("hidden")]] extern constinit Gate* gate;
extern constinit uint32_t serial;  // Of the recording.

// If so, the program's allocator makes all blocks, and those from before are unknown.
inline bool is_late() { return gate != nullptr; }

// Once. False when out of memory.
bool make_gate();
// In a forked child, for kernels that cannot do it.
void wipe_gate();

// In a process that was joined late, a hook may use what does not last only during a Visit that
// converts to true. In any other, every Visit does.
class Visit {
 public:
  Visit() : is_admitted_(!is_late() || enter()) {}
  ~Visit() {
    if (count_ != nullptr) leave();
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  explicit operator bool() const { return is_admitted_; }

 private:
  bool enter();
  void leave();

  std::atomic<int>* count_ = nullptr;
  bool is_admitted_;
};

bool has_visitors();

}  // namespace heapledger::attachment
