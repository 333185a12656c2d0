// What one thread has allocated and freed at each site. Only that thread writes, with plain stores;
// the reporter sums all threads. A block may be freed on another thread than made it, so only the
// sums mean anything.
//
// Counters come in pages. The first thread that needs a page gets its own. The others count in a
// common one, with atomic additions, until they have used it often enough to be worth a copy.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "collector/wire/records.h"
#include "interposer/platform/arch.h"

namespace heapledger {

class Tally {
 public:
  // If it has one writer, which needs no atomic addition.
  void add(uint64_t amount) { arch::add_unshared<std::memory_order_release>(value_, amount); }
  uint64_t add_among_threads(uint64_t amount) { return value_ += amount; }
  [[nodiscard]] uint64_t own() const { return value_.load(std::memory_order_relaxed); }
  [[nodiscard]] uint64_t get() const { return value_.load(std::memory_order_acquire); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

class SiteCounters {
 public:
  struct Counter {
    Tally allocated_bytes;
    Tally allocated_blocks;
    Tally freed_bytes;
    Tally freed_blocks;
  };

  static constexpr uint32_t kSitesPerPage = 64;
  using Page = std::array<Counter, kSitesPerPage>;

  // Variances are those of sampled blocks (accounts/sampling.h), in place of their bytes.
  enum class Of : uint8_t { kAmounts, kVariances };
  explicit constexpr SiteCounters(Of what = Of::kAmounts) : what_(what) {}

  static constexpr uint64_t kNotCounted = UINT64_MAX;

  // Returns how many blocks the counter now has, or kNotCounted.
  [[gnu::always_inline]] uint64_t add(uint32_t site, wire::Amount amount) {
    Slot* slot = own_slot(site);
    if (slot == nullptr) [[unlikely]] {
      return change_slowly(site, amount, /*is_freed=*/false);
    }
    Counter& counter = slot->counter_of(site);
    counter.allocated_bytes.add(amount.bytes);
    counter.allocated_blocks.add(amount.blocks);
    slot->changed.store(true, std::memory_order_release);
    return counter.allocated_blocks.own();
  }

  // Makes no call. False if it did nothing.
  [[gnu::always_inline]] bool try_remove(uint32_t site, wire::Amount amount) {
    Slot* slot = own_slot(site);
    if (slot == nullptr) [[unlikely]] {
      return false;
    }
    Counter& counter = slot->counter_of(site);
    counter.freed_bytes.add(amount.bytes);
    counter.freed_blocks.add(amount.blocks);
    slot->changed.store(true, std::memory_order_release);
    return true;
  }

  // False for a block that is not counted: one inherited through fork, or of no known site.
  [[gnu::always_inline]] bool remove(uint32_t site, wire::Amount amount) {
    return try_remove(site, amount) ||
           change_slowly(site, amount, /*is_freed=*/true) != kNotCounted;
  }

  // For the reporter. A page is null if there is none.
  [[nodiscard]] uint32_t page_count() const { return slot_count_.load(std::memory_order_acquire); }
  [[nodiscard]] const Page* page(uint32_t index) const;
  static const Page* common_page(Of what, uint32_t index);
  // Whether this thread has changed its page or the common one since the last call.
  bool take_change(uint32_t index);

 private:
  struct Slot {
    std::atomic<Page*> page;
    std::atomic<bool> changed;
    uint32_t common_uses;

    [[nodiscard]] Counter& counter_of(uint32_t site) const {
      return (*page.load(std::memory_order_relaxed))[site % kSitesPerPage];
    }
  };

  [[gnu::always_inline]] [[nodiscard]] Slot* own_slot(uint32_t site) const {
    const uint32_t index = site / kSitesPerPage;
    if (index >= slot_count_.load(std::memory_order_relaxed)) [[unlikely]] {
      return nullptr;
    }
    Slot* slot = slots_.load(std::memory_order_relaxed) + index;
    if (slot == nullptr) __builtin_unreachable();
    return slot->page.load(std::memory_order_relaxed) != nullptr ? slot : nullptr;
  }

  uint64_t change_slowly(uint32_t site, wire::Amount amount, bool is_freed);
  Slot* slot_at(uint32_t index);
  Page* new_page();

  std::atomic<Slot*> slots_ = nullptr;
  std::atomic<uint32_t> slot_count_ = 0;
  Of what_;
  std::span<Page> spare_pages_;
  uint32_t pages_in_use_ = 0;
};

}  // namespace heapledger
