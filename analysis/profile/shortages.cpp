#include "analysis/profile/shortages.h"

#include <algorithm>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

// Nothing stands for the host.
std::optional<uint32_t> device_with_memory_of(const Heap& heap) {
  return heap.name == wire::kPinnedHeap ? std::nullopt : heap.device;
}

}  // namespace

std::vector<Peak> heaps_during(const Profile& profile, const Shortage& shortage) {
  const ProcessProfile& process = *shortage.process;
  const auto mark = std::ranges::find_if(process.record->marks, [&](const ledger::Mark& other) {
    return other.time_us == shortage.record->time_us && other.name == wire::kShortageMark;
  });
  std::vector<Peak> heaps;
  if (mark == process.record->marks.end()) return heaps;
  for (const HeapTotal& total : process.heaps) {
    Peak then = {total.heap, total.record->timeline[mark->moment].outstanding.bytes};
    if (then.bytes == 0 ||
        device_with_memory_of(*total.heap) != device_with_memory_of(*shortage.heap)) {
      continue;
    }
    find_owners(profile, View(), process, mark->moment, then);
    heaps.push_back(std::move(then));
  }
  std::ranges::stable_sort(heaps, std::greater(), &Peak::bytes);
  return heaps;
}

std::vector<ShortageOwner> largest_owners(const std::vector<Peak>& heaps) {
  constexpr uint64_t kLeastShare = 50;
  std::vector<ShortageOwner> owners;
  for (const Peak& heap : heaps) {
    for (const Total& owner : heap.owners) {
      const bool is_chunks = std::ranges::any_of(heaps, [&](const Peak& pool) {
        return pool.heap->within == heap.heap->name && !pool.scopes.empty() &&
               pool.scopes.front().scope == owner.scope;
      });
      if (!is_chunks && !heap.heap->is_measured &&
          owner.outstanding.bytes >= heaps.front().bytes / kLeastShare)
        owners.push_back({&heap, &owner});
    }
  }
  std::ranges::stable_sort(owners, std::greater(), [](const ShortageOwner& entry) {
    return entry.owner->outstanding.bytes;
  });
  return owners;
}

std::string shortage_headline(const Shortage& shortage) {
  constexpr uint64_t kBeyondAnyMachine = uint64_t{1} << 56;
  const uint64_t bytes = shortage.record->bytes;
  return cat("Out of memory: a request for ",
             bytes < kBeyondAnyMachine ? format_bytes(bytes) : "an impossible size",
             " failed in the ", shortage.heap->title());
}

std::string held_then_sentence(const Peak& heap) {
  return cat("The ", heap.title(), " held ", format_bytes(heap.bytes), " then: ", peak_scopes(heap),
             ".");
}

}  // namespace heapledger::analysis
