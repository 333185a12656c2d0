#include "interposer/accounts/counters.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "interposer/accounts/site_table.h"
#include "interposer/platform/arena.h"

namespace heapledger {
namespace {

struct CommonSlot {
  std::atomic<SiteCounters::Page*> page;
  std::atomic<bool> has_first_user;
};

constexpr uint32_t kSlotsPerChunk = 1024;
constexpr size_t kChunks =
    (size_t{1} << sites::kNumberBits) / SiteCounters::kSitesPerPage / kSlotsPerChunk;
constinit std::array<std::array<std::atomic<CommonSlot*>, kChunks>, 2> common_slots{};
constinit std::atomic<uint32_t> copied_pages = 0;

std::atomic<CommonSlot*>& chunk_of(SiteCounters::Of what, uint32_t index) {
  return common_slots[static_cast<size_t>(what)][index / kSlotsPerChunk];
}

// Each copy raises the bar, so that many threads on many sites cannot take their product.
uint32_t uses_worth_a_copy() { return 64 + copied_pages.load(std::memory_order_relaxed) / 4; }

}  // namespace

const SiteCounters::Page* SiteCounters::common_page(Of what, uint32_t index) {
  const CommonSlot* chunk = chunk_of(what, index);
  return chunk != nullptr ? chunk[index % kSlotsPerChunk].page.load() : nullptr;
}

const SiteCounters::Page* SiteCounters::page(uint32_t index) const {
  return index < page_count() ? slots_.load()[index].page.load() : nullptr;
}

bool SiteCounters::take_change(uint32_t index) {
  std::atomic<bool>& changed = slots_.load()[index].changed;
  return changed.load(std::memory_order_relaxed) && changed.exchange(false);
}

SiteCounters::Page* SiteCounters::new_page() {
  if (spare_pages_.empty()) {
    const size_t count = std::clamp(pages_in_use_ / 8, 1U, 64U);
    Page* pages = arena::allocate_array<Page>(count);
    if (pages == nullptr) return nullptr;
    arena::populate(pages, count * sizeof(Page));
    spare_pages_ = {pages, count};
  }
  ++pages_in_use_;
  return std::exchange(spare_pages_, spare_pages_.subspan(1)).data();
}

SiteCounters::Slot* SiteCounters::slot_at(uint32_t index) {
  if (index >= slot_count_) {
    const uint32_t count = std::max(16U, std::bit_ceil(index + 1));
    auto* grown = arena::allocate_array<Slot>(count);
    if (grown == nullptr) return nullptr;
    // The reporter may still be reading the old slots, so they stay as they are.
    for (uint32_t i = 0; i < slot_count_; ++i) {
      grown[i].page.store(slots_.load()[i].page, std::memory_order_relaxed);
      grown[i].changed.store(slots_.load()[i].changed, std::memory_order_relaxed);
      grown[i].common_uses = slots_.load()[i].common_uses;
    }
    slots_ = grown;
    slot_count_ = count;
  }
  return slots_.load() + index;
}

uint64_t SiteCounters::change_slowly(uint32_t site, wire::Amount amount, bool is_freed) {
  const uint32_t index = site / kSitesPerPage;
  Slot* slot = site >= sites::first_own() ? slot_at(index) : nullptr;
  CommonSlot* chunk =
      slot != nullptr ? arena::ensure(chunk_of(what_, index), kSlotsPerChunk) : nullptr;
  if (chunk == nullptr) return kNotCounted;
  CommonSlot& common = chunk[index % kSlotsPerChunk];
  const bool is_first = !common.has_first_user && !common.has_first_user.exchange(true);
  if (is_first || ++slot->common_uses > uses_worth_a_copy()) {
    slot->page = new_page();
    copied_pages += is_first ? 0 : 1;
  }
  Page* page = slot->page != nullptr ? slot->page.load() : arena::ensure(common.page, 1);
  if (page == nullptr) return kNotCounted;
  Counter& counter = (*page)[site % kSitesPerPage];
  (is_freed ? counter.freed_bytes : counter.allocated_bytes).add_among_threads(amount.bytes);
  const uint64_t blocks =
      (is_freed ? counter.freed_blocks : counter.allocated_blocks).add_among_threads(amount.blocks);
  slot->changed.store(true, std::memory_order_release);
  return is_freed ? 0 : blocks;
}

}  // namespace heapledger
