// The places where bytes can be. malloc and mmap are always there; a hook or the program declares
// each further one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "collector/wire/records.h"

namespace heapledger::heaps {

inline constexpr uint32_t kMost = 63;

// Returns the number of the heap with that name and device, which is new if there was none; 0 if
// there are too many. The description's own number is ignored, and its texts are copied.
uint32_t declare(wire::Heap description);

// Any thread may call the rest at any time.
uint32_t count();
wire::Heap get(uint32_t number);
// 0 if there is none.
uint32_t named(std::string_view name);

// A heap's coverage only gets worse.
void lower_coverage(uint32_t number, wire::Coverage coverage);
// Otherwise the program holds blocks there that we know nothing of, and that may point to ours.
bool is_complete(uint32_t number);
// The same for the mappings that are known, which in a process that was joined late are new.
bool is_complete_within_mappings(uint32_t number);

// wire::Older. It is known from the first call on, as long as that heap is not sampled.
void count_older_as_freed(uint32_t number, uint64_t bytes);
std::optional<uint64_t> older_bytes_freed(uint32_t number);

// The level and the peak of a heap other than malloc, whose threads keep their own
// (accounts/outstanding.h).
struct alignas(64) SharedLevel {
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> blocks = 0;
  std::atomic<uint64_t> peak_bytes = 0;
  std::atomic<uint64_t> peak_blocks = 0;
  std::atomic<uint64_t> next_record = 0;  // A fall from above this is worth a moment of its own.
};
inline constinit std::array<SharedLevel, kMost + 1> levels{};

enum class Writers : uint8_t { kAny, kOneAtATime };

// Returns the sum.
inline uint64_t add_to(std::atomic<uint64_t>& total, uint64_t change, Writers writers) {
  if (writers == Writers::kAny) return total += change;
  const uint64_t sum = total.load(std::memory_order_relaxed) + change;
  total.store(sum, std::memory_order_relaxed);
  return sum;
}

inline void rise(uint32_t number, wire::Amount amount, Writers writers = Writers::kAny) {
  SharedLevel& level = levels[number];
  const uint64_t bytes = add_to(level.bytes, amount.bytes, writers);
  const uint64_t blocks = add_to(level.blocks, amount.blocks, writers);
  for (uint64_t peak = level.peak_bytes.load(std::memory_order_relaxed); bytes > peak;) {
    if (writers == Writers::kOneAtATime) {
      level.peak_bytes.store(bytes, std::memory_order_relaxed);
    } else if (!level.peak_bytes.compare_exchange_weak(peak, bytes)) {
      continue;
    }
    level.peak_blocks.store(blocks, std::memory_order_relaxed);
    break;
  }
}

inline void fall(uint32_t number, wire::Amount amount, Writers writers = Writers::kAny) {
  add_to(levels[number].bytes, 0 - amount.bytes, writers);
  add_to(levels[number].blocks, 0 - amount.blocks, writers);
}

wire::Amount peak(uint32_t number);
void record_peak(uint32_t number);

// Before a site's counter falls, and with no lock held: has a new peak recorded.
inline void prepare_to_fall(uint32_t number) {
  const SharedLevel& level = levels[number];
  if (level.bytes.load(std::memory_order_relaxed) >
      level.next_record.load(std::memory_order_relaxed)) [[unlikely]] {
    record_peak(number);
  }
}

// In a forked child, which counts only what it allocates itself.
void reset_levels();

}  // namespace heapledger::heaps
