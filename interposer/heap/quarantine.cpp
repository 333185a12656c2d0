#include "interposer/heap/quarantine.h"

#include <algorithm>

#include "interposer/platform/arena.h"
#include "interposer/process/process.h"

namespace heapledger {

Quarantine::Entry Quarantine::peek(uint32_t position) const {
  // The entries grow before the capacity does, so this index is always in range. It is the right
  // one unless they were growing just then, and in that case the slot is empty or a copy.
  const uint32_t capacity = capacity_;
  return capacity == 0 ? Entry{} : entries_.load()[position & (capacity - 1)];
}

bool Quarantine::grow() {
  const uint32_t old_capacity = capacity_;
  const uint32_t capacity = std::max(128U, 2 * old_capacity);
  Entry* old_entries = entries_;
  auto* grown = arena::allocate_array<Entry>(capacity);
  if (grown == nullptr) return false;
  for (uint32_t position = head_; position != tail_; ++position) {
    grown[position & (capacity - 1)] = slot(position);
  }
  entries_ = grown;
  capacity_ = capacity;
  arena::discard(old_entries, old_capacity * sizeof(Entry));
  return true;
}

uint64_t Quarantine::take_share() {
  const uint64_t little = std::min(options().quarantine_bytes, uint64_t{64} << 10);
  if (held_bytes_ <= little) return little;
  has_share_ = true;
  return share_bytes = std::max(little, options().quarantine_bytes / ++share_count);
}

void Quarantine::reset_shares() { share_count = 0; }

uint32_t Quarantine::draw_on_allowance(size_t size) {
  constexpr uint64_t kFullAllowance = uint64_t{64} << 20;
  constexpr uint64_t kBytesPerMicrosecond = 200;
  if (size > allowance_bytes_) {
    const uint64_t now = clock_us(CLOCK_MONOTONIC_COARSE);
    allowance_bytes_ = std::min(
        kFullAllowance, allowance_bytes_ + (now - allowance_time_us_) * kBytesPerMicrosecond);
    allowance_time_us_ = now;
    if (size > allowance_bytes_) return kAlwaysPoisoned;
  }
  allowance_bytes_ -= size;
  return static_cast<uint32_t>(size);
}

}  // namespace heapledger
