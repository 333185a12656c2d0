// One call of the CUDA driver, as the files of this folder watch it.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "interposer/hooks/cuda/api.h"
#include "interposer/hooks/cuda/heaps.h"
#include "interposer/hooks/hooks.h"
#include "interposer/lifecycle/reentrancy_guard.h"

namespace heapledger::cuda {

class Call {
 public:
  Call(const hooks::Hook& hook, const hooks::Arguments& arguments, const arch::Frame& caller)
      : hook_(hook), arguments_(arguments), caller_(caller) {}

  // Makes the call as the program did. Every watcher does so exactly once.
  Status run() {
    result_ = hook_.call_original(arguments_);
    return static_cast<Status>(result_);
  }
  bool succeeds() { return run() == Status::kSuccess; }
  [[nodiscard]] uintptr_t result() const { return result_; }

  uintptr_t operator[](size_t index) const { return arguments_[index]; }
  // The register's upper half means nothing.
  [[nodiscard]] uint32_t narrow(size_t index) const {
    return static_cast<uint32_t>(arguments_[index]);
  }
  // What an argument points to. Only after the driver has used that itself.
  template <class T = uintptr_t>
  [[nodiscard]] T& target(size_t index) const {
    return *pointer_to<T>(arguments_[index]);
  }

  // Both start with the driver's function, and are 0 if they could not be stored.
  [[nodiscard]] uint32_t stack(Thread& thread) const;
  [[nodiscard]] uint32_t site(Thread& thread, uint32_t heap) const;

 private:
  const hooks::Hook& hook_;
  const hooks::Arguments& arguments_;
  const arch::Frame& caller_;
  uintptr_t result_ = 0;
};

// `change` gets the calling Thread, and must not call the driver.
void record(auto change) {
  if (const ReentrancyGuard entered; entered) {
    change(entered.thread());
  } else {
    note_missed_call();
  }
}

struct Watcher {
  std::string_view function;  // As it is exported. Its forms for per-thread streams go with it.
  void (*watch)(Call& call);
};

extern constinit const std::span<const Watcher> kMemoryWatchers;
extern constinit const std::span<const Watcher> kContextWatchers;
extern constinit const std::span<const Watcher> kCopyWatchers;

}  // namespace heapledger::cuda
