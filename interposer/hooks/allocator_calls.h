// The functions of jemalloc, tcmalloc, mimalloc and TBB's allocator, as data.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "interposer/hooks/hooks.h"

namespace heapledger::hooks {

enum class Does : uint8_t {
  kAllocate,
  kAllocateInto,  // The block is stored at the pointer, and the result is 0.
  kResize,
  kResizeOrRelease,  // The old block goes even if there is no new one.
  kRelease,
  kMeasure,
  kExpand,
  kRoundUp,
};

struct AllocatorCall {
  std::string_view name;
  Does does;
  // A letter for each argument: (p)ointer, (s)ize or a factor of it, (a)lignment, jemalloc's
  // (f)lags, or (-) one that does not matter here. A final `0` says that new memory is zeroed.
  std::string_view letters;

  [[nodiscard]] bool resizes() const {
    return does == Does::kResize || does == Does::kResizeOrRelease;
  }
  [[nodiscard]] bool changes_blocks() const {
    return does != Does::kMeasure && does != Does::kExpand && does != Does::kRoundUp;
  }
};

using AllocatorCalls = std::span<const AllocatorCall>;
extern constinit const AllocatorCalls kStandardCalls;
extern constinit const AllocatorCalls kJemallocCalls;
extern constinit const AllocatorCalls kTcmallocCalls;
extern constinit const AllocatorCalls kMimallocCalls;
extern constinit const AllocatorCalls kTbbCalls;

struct CallValues {
  uintptr_t pointer = 0;
  size_t size = 1;  // SIZE_MAX if it is impossible.
  size_t alignment = 1;
  bool zeroed = false;
  bool names_arena = false;  // Whose blocks the program may free all at once.
};

CallValues values_of(const AllocatorCall& call, const Arguments& arguments);
// The block that a call has made, or 0.
uintptr_t block_of(const AllocatorCall& call, const CallValues& values, uintptr_t result);

}  // namespace heapledger::hooks
