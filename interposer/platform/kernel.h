// Direct system calls. Unlike libc's they leave errno alone, are no cancellation points, cannot
// come back to our own wrappers, and work on a thread that libc does not know.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "interposer/platform/arch.h"

namespace heapledger {

// By number: those that a sandbox would kill the program for (sandbox.h).
inline constinit std::array<std::atomic<bool>, 512> forbidden_calls{};

// Returns a negative error number on failure.
template <class... Argument>
long kernel(long number, Argument... argument) {
  if (forbidden_calls[static_cast<size_t>(number)].load(std::memory_order_relaxed)) return -EPERM;
  return arch::system_call(number, {(long)argument...});  // NOLINT(google-readability-casting)
}

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

template <class T = void>
T* pointer_to(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

constexpr uintptr_t align_down(uintptr_t value, uintptr_t alignment) { return value & -alignment; }
constexpr uintptr_t align_up(uintptr_t value, uintptr_t alignment) {
  return align_down(value + alignment - 1, alignment);
}

// std::has_single_bit is a call where the processor may lack an instruction that counts bits.
constexpr bool is_power_of_two(size_t value) { return (value ^ (value - 1)) > value - 1; }

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool contains(uintptr_t address) const { return address - begin < end - begin; }
  [[nodiscard]] size_t size() const { return end - begin; }
  // Empty if they do not overlap.
  [[nodiscard]] Range within(Range other) const {
    const uintptr_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
};

inline size_t page_size() {
  static constinit std::atomic<size_t> known = 0;
  if (known.load(std::memory_order_relaxed) == 0) known = getauxval(AT_PAGESZ);
  return known.load(std::memory_order_relaxed);
}

// Set once the program has asked for all its future mappings to be locked.
inline constinit std::atomic<bool> new_mappings_are_locked = false;

// Never locked, so it takes nothing from the program's allowance. Returns 0 on failure.
inline uintptr_t map_anonymous(size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  const bool is_locked = new_mappings_are_locked;
  long start = kernel(SYS_mmap, 0, is_locked ? page_size() : bytes, protection,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (is_locked && start > 0) {
    const long seed = start;
    kernel(SYS_munlock, seed, page_size());
    start = kernel(SYS_mremap, seed, page_size(), bytes, MREMAP_MAYMOVE);
    if (start < 0) kernel(SYS_munmap, seed, page_size());
  }
  return start < 0 ? 0 : static_cast<uintptr_t>(start);
}

inline int process_id() { return static_cast<int>(kernel(SYS_getpid)); }
inline int thread_id() { return static_cast<int>(kernel(SYS_gettid)); }
inline bool thread_exists(int tid) { return kernel(SYS_tgkill, process_id(), tid, 0) != -ESRCH; }

inline rlimit resource_limit(int resource) {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  kernel(SYS_prlimit64, 0, resource, nullptr, &limit);
  return limit;
}

inline bool address_space_is_limited() {
  return resource_limit(RLIMIT_AS).rlim_cur != RLIM_INFINITY ||
         resource_limit(RLIMIT_DATA).rlim_cur != RLIM_INFINITY;
}

inline constexpr uint64_t kMillisecond = 1000;  // Times are in microseconds.
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

// The kernel's own code in the vDSO, once it is known. The program may define a clock_gettime, and
// before glibc 2.31 libc's crashes ahead of its constructor and on a thread that it has not made.
using ClockFunction = int(clockid_t, timespec*);
inline constinit ClockFunction* read_clock = [](clockid_t clock, timespec* time) {
  return static_cast<int>(kernel(SYS_clock_gettime, clock, time));
};

inline uint64_t clock_us(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  read_clock(clock, &time);
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec) / 1000;
}

inline timespec to_timespec(uint64_t us) {
  return {static_cast<time_t>(us / kSecond), static_cast<long>(us % kSecond * 1000)};
}

inline void sleep_us(uint64_t us) {
  const timespec duration = to_timespec(us);
  kernel(SYS_nanosleep, &duration, nullptr);
}

// Sleeps while `word` holds `value`, but may return early.
inline void futex_wait(const std::atomic<uint32_t>& word, uint32_t value, uint64_t timeout_us) {
  const timespec timeout = to_timespec(timeout_us);
  kernel(SYS_futex, &word, FUTEX_WAIT, value, &timeout);
}

inline void futex_wake(const std::atomic<uint32_t>& word, int threads = INT_MAX) {
  kernel(SYS_futex, &word, FUTEX_WAKE, threads);
}

using SignalSet = uint64_t;
constexpr SignalSet signal_bit(int signal) { return SignalSet{1} << (signal - 1); }

// Blocks signals on this thread for its lifetime.
class SignalBlock {
 public:
  explicit SignalBlock(SignalSet signals = ~SignalSet{0}) {
    kernel(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &before_, sizeof before_);
  }
  ~SignalBlock() { kernel(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_); }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;

  [[nodiscard]] SignalSet before() const { return before_; }

 private:
  SignalSet before_ = 0;
};

// Lets us open descriptors although the program has reached its soft limit, for its lifetime.
class DescriptorLimitLift {
 public:
  DescriptorLimitLift() {
    const rlimit lifted = {limit_.rlim_max, limit_.rlim_max};
    kernel(SYS_prlimit64, 0, RLIMIT_NOFILE, &lifted, nullptr);
  }
  ~DescriptorLimitLift() { kernel(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit_, nullptr); }
  DescriptorLimitLift(const DescriptorLimitLift&) = delete;
  DescriptorLimitLift& operator=(const DescriptorLimitLift&) = delete;

  [[nodiscard]] const rlimit& limit() const { return limit_; }

 private:
  rlimit limit_ = resource_limit(RLIMIT_NOFILE);
};

// Calls `function` on the stack that ends at `stack_top`.
template <class Function>
void call_on_stack(uintptr_t stack_top, Function function) {
  arch::heapledger_call_on_stack([](void* held) { (*static_cast<Function*>(held))(); }, &function,
                                 pointer_to(stack_top));
}

}  // namespace heapledger
