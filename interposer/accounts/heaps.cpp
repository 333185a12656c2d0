#include "interposer/accounts/heaps.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "interposer/accounts/sampling.h"
#include "interposer/platform/arena.h"
#include "interposer/process/attachment.h"
#include "interposer/process/events.h"
#include "interposer/process/process.h"

namespace heapledger::heaps {
namespace {

// These never change once they are counted.
constinit std::array<wire::Heap, kMost + 1> descriptions = {
    {{}, wire::kStandardHeaps[0], wire::kStandardHeaps[1]}};
constinit std::array<std::atomic<wire::Coverage>, kMost + 1> coverages{};
struct Older {
  std::atomic<bool> is_known = false;
  std::atomic<uint64_t> freed_bytes = 0;
};
constinit std::array<Older, kMost + 1> older{};
constinit std::atomic<uint32_t> declared = wire::kStandardHeaps.size();

}  // namespace

uint32_t declare(wire::Heap description) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked) return 0;
  for (uint32_t number = 1; number <= count(); ++number) {
    const wire::Heap& known = descriptions[number];
    if (known.name == description.name && known.is_on_device == description.is_on_device &&
        known.device == description.device) {
      lower_coverage(number, description.coverage);
      return number;
    }
  }
  if (count() == kMost) return 0;
  description.number = count() + 1;
  description.name = arena::copy(description.name);
  description.device_uuid = arena::copy(description.device_uuid);
  descriptions[description.number] = description;
  coverages[description.number] = description.coverage;
  return ++declared;
}

uint32_t count() { return declared; }

wire::Heap get(uint32_t number) {
  wire::Heap heap = descriptions[number];
  heap.coverage = coverages[number];
  return heap;
}

uint32_t named(std::string_view name) {
  for (uint32_t number = 1; number <= count(); ++number) {
    if (descriptions[number].name == name) return number;
  }
  return 0;
}

void lower_coverage(uint32_t number, wire::Coverage coverage) {
  wire::Coverage present = coverages[number];
  while (present < coverage && !coverages[number].compare_exchange_weak(present, coverage)) {
  }
}

bool is_complete(uint32_t number) {
  return is_complete_within_mappings(number) && !attachment::is_late();
}

bool is_complete_within_mappings(uint32_t number) {
  return coverages[number] == wire::Coverage::kComplete;
}

void count_older_as_freed(uint32_t number, uint64_t bytes) {
  if (!attachment::is_late()) return;
  older[number].is_known.store(true, std::memory_order_relaxed);
  older[number].freed_bytes += bytes;
}

std::optional<uint64_t> older_bytes_freed(uint32_t number) {
  if (!older[number].is_known || (number == wire::kMallocHeap && sampling::has_run()))
    return std::nullopt;
  return older[number].freed_bytes;
}

wire::Amount peak(uint32_t number) {
  return {levels[number].peak_bytes, levels[number].peak_blocks};
}

void record_peak(uint32_t number) {
  constexpr uint64_t kSmallestStep = 256;
  SharedLevel& level = levels[number];
  const uint64_t bytes = level.bytes;
  level.next_record = bytes + std::max(bytes / 50, kSmallestStep);
  events::peak_reached(number);
}

void reset_levels() {
  for (SharedLevel& level : levels) {
    level.bytes = level.blocks = level.peak_bytes = level.peak_blocks = level.next_record = 0;
  }
}

}  // namespace heapledger::heaps
