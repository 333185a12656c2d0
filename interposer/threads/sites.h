// Allocation sites, and the stacks of other calls, found by the hash of the captured stack.
#pragma once

#include <cstdint>
#include <optional>

#include "collector/wire/records.h"
#include "interposer/accounts/sampling.h"
#include "interposer/accounts/site_table.h"
#include "interposer/threads/thread.h"

namespace heapledger {

// A site's number, and whether its allocations need more than the fast path does.
class SiteHandle {
 public:
  static constexpr uint64_t kMayBeGuarded = uint64_t{1} << 32;
  static constexpr uint64_t kGuarded = uint64_t{1} << 33;
  static constexpr uint64_t kInDlopen = uint64_t{1} << 34;

  explicit SiteHandle(uint64_t word) : word_(word) {}

  // 0 if the site could not be stored.
  [[nodiscard]] uint32_t number() const { return static_cast<uint32_t>(word_); }
  [[nodiscard]] bool is_plain() const { return word_ - 1 < UINT32_MAX; }
  [[nodiscard]] bool has(uint64_t flag) const { return (word_ & flag) != 0; }

 private:
  uint64_t word_;
};

// What a site is beside its stack.
struct SiteKind {
  // NOLINTNEXTLINE(google-explicit-constructor): most calls are the malloc heap's.
  constexpr SiteKind(wire::Entry called, uint32_t heap_number = wire::kMallocHeap)
      : entry(called), heap(static_cast<uint8_t>(heap_number)) {}

  // Tells kinds apart. Only the standard heaps have several entries.
  [[nodiscard]] constexpr uint8_t code() const {
    return heap > wire::kMmapHeap ? 128 + heap : static_cast<uint8_t>(entry);
  }

  wire::Entry entry;
  uint8_t heap;
};

namespace sites {

// A known stack that may have Python frames has this bit and its native key for an answer.
inline constexpr uint64_t kInPython = uint64_t{1} << 63;
inline bool is_whole_answer(uint64_t known) { return static_cast<int64_t>(known) > 0; }

// `known` is 0 or such an answer.
uint64_t look_further(Thread& thread, const arch::Frame& caller, SiteKind kind, uint64_t known);

[[gnu::always_inline]] inline SiteHandle at(Thread& thread, const arch::Frame& caller,
                                            SiteKind kind) {
  const uint64_t known = thread.known_stacks.find(caller, kind.code());
  if (is_whole_answer(known)) [[likely]] {
    return SiteHandle(known);
  }
  return SiteHandle(look_further(thread, arch::Frame(caller), kind, known));
}

inline python::Frames::Calls seen_calls() {
  return sampling::has_run() || python::interpreter.heap == 0
             ? python::Frames::Calls::kSome
             : python::Frames::Calls::kEveryAllocation;
}

// The same as at(), for a thread that holds the GIL.
[[gnu::always_inline]] inline SiteHandle at_object(Thread& thread, const arch::Frame& caller,
                                                   SiteKind kind) {
  const uint64_t known = thread.known_stacks.find(caller, kind.code());
  if (is_whole_answer(known)) return SiteHandle(known);
  const uint64_t frames = known != 0 ? thread.mixed_stack->quick_python_key(seen_calls()) : 0;
  uint64_t word = frames != 0 ? thread.mixed_stack->recent_answer(known + frames) : 0;
  if (word == 0) [[unlikely]] {
    word = look_further(thread, arch::Frame(caller), kind, known);
    if (frames != 0) thread.mixed_stack->remember(known + frames, word);
  }
  return SiteHandle(word);
}

// The stack of a call that allocates nothing; 0 if it could not be stored.
[[gnu::always_inline]] inline uint32_t stack_at(Thread& thread, const arch::Frame& caller) {
  return at(thread, caller, wire::Entry::kFree).number();
}

// The same where the thread's own unwinder may be in mid-use. One thread at a time.
uint32_t stack_at_fault(const arch::Frame& frame, std::optional<uintptr_t> link_register);

// The site for a stack that was stored earlier; 0 if it could not be stored.
uint32_t of_stack(uint32_t stack, SiteKind kind);

// The same, with the calling thread's origin.
uint32_t of_threads_stack(const Thread& thread, uint32_t stack, SiteKind kind);

// As stack_at, with the first byte of the function that is called as the innermost frame.
uint32_t stack_within(Thread& thread, const arch::Frame& caller, uintptr_t function);

// The site for a stack of that frame alone.
uint32_t of_call(const arch::Frame& caller, SiteKind kind);

// At start-up and in a forked child: from here on, every stack gets a new site.
void start_own();

}  // namespace sites
}  // namespace heapledger
