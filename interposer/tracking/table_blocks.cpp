#include "interposer/tracking/table_blocks.h"

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/attachment.h"
#include "interposer/process/events.h"
#include "interposer/process/notes.h"
#include "interposer/tracking/counting.h"

namespace heapledger::table_blocks {
namespace {

using block_table::Entry;

constinit WordMap sites_with_unseen_frees;

// Only malloc's level is kept by each thread.
void rise(Thread& thread, uint32_t heap, wire::Amount amount) {
  heap == wire::kMallocHeap ? thread.outstanding.rise(amount) : heaps::rise(heap, amount);
}

// A program may have put a pointer to free in a block of its own before the hooks went in. What it
// frees through that would look like growth.
void give_up_site(const Entry& entry) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked) return;
  sites_with_unseen_frees.set(entry.site, 1);
  heaps::lower_coverage(entry.heap, wire::Coverage::kPartial);
  notes::add(wire::NoteKind::kBlindSpot,
             "The program frees some blocks in a way that attach cannot see, such as a pointer to "
             "free that it stored earlier. Their sites were not recorded any further.");
}

void count_release(Thread& thread, const Entry& entry) {
  const sampling::Weight weight = sampling::weight_of(entry.size, entry.counting);
  if (entry.counting != Counting::kExact) thread.variances.remove(entry.site, {weight.variance, 1});
  if (entry.heap == wire::kMallocHeap) return tracking::take_out(thread, entry.site, weight.amount);
  if (thread.counters.remove(entry.site, weight.amount)) heaps::fall(entry.heap, weight.amount);
}

}  // namespace

void allocated(Thread& thread, SiteKind kind, Range block, const arch::Frame& caller,
               InSampleMode policy) {
  const uint32_t heap = kind.heap;
  if (const auto earlier = freed(thread, heap, block.begin); earlier && attachment::is_late())
    give_up_site(*earlier);
  Entry entry = {block.begin, block.size(), 0, static_cast<uint8_t>(heap)};
  if (policy == InSampleMode::kSampled && sampling::is_on()) {
    heaps::lower_coverage(heap, wire::Coverage::kSampled);
    if (!sampling::takes(entry.size)) return;
    entry.counting = sampling::rounding_for(entry.size);
  }
  entry.site = sites::at(thread, caller, kind).number();
  if (sites_with_unseen_frees.find(entry.site) == 0) enter(thread, entry);
}

void enter(Thread& thread, const Entry& entry) {
  if (entry.site == 0 || !block_table::insert(entry)) {
    heaps::lower_coverage(entry.heap, wire::Coverage::kPartial);
    return;
  }
  const sampling::Weight weight = sampling::weight_of(entry.size, entry.counting);
  if (entry.counting != Counting::kExact) thread.variances.add(entry.site, {weight.variance, 1});
  const uint64_t blocks = thread.counters.add(entry.site, weight.amount);
  if (blocks != SiteCounters::kNotCounted) rise(thread, entry.heap, weight.amount);
  if (blocks % 1024 == 0 || entry.counting != Counting::kExact) events::time_passed();
}

std::optional<Entry> freed(Thread& thread, uint32_t heap, uintptr_t address) {
  const auto entry = block_table::take(heap, address);
  if (!entry) return entry;
  heaps::prepare_to_fall(heap);
  count_release(thread, *entry);
  return entry;
}

void freed_all_in(Thread& thread, uint32_t heap, Range range) {
  heaps::prepare_to_fall(heap);
  block_table::take_all_in(heap, range, [&](const Entry& entry) { count_release(thread, entry); });
}

void kept(Thread& thread, const Entry& entry) {
  if (!block_table::insert(entry))
    return heaps::lower_coverage(entry.heap, wire::Coverage::kPartial);
  const auto [amount, variance] = sampling::weight_of(entry.size, entry.counting);
  if (variance != 0) thread.variances.remove(entry.site, {0 - variance, 0});
  if (thread.counters.remove(entry.site, {0 - amount.bytes, 0 - amount.blocks})) {
    rise(thread, entry.heap, amount);
  }
}

}  // namespace heapledger::table_blocks
