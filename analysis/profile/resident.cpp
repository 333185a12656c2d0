#include "analysis/profile/resident.h"

#include <algorithm>
#include <functional>

namespace heapledger::analysis {
namespace {

// Pages come and go for many reasons, so less is no news.
constexpr uint64_t kLeastGain = uint64_t{4} << 20;

uint64_t less(uint64_t bytes, uint64_t part) { return bytes - std::min(bytes, part); }

Growth growth_of(const ledger::Process& process,
                 const std::function<uint64_t(size_t moment)>& bytes_at) {
  std::vector<ledger::Sample> timeline;
  timeline.reserve(process.moments.size());
  for (uint32_t moment = 0; moment < process.moments.size(); ++moment) {
    timeline.push_back({moment, 0, {bytes_at(moment), 0}});
  }
  const Growth growth = find_resident_growth(timeline, process);
  return growth.gained_bytes >= kLeastGain ? growth : Growth();
}

uint64_t part_at(const ledger::Process& process, size_t moment, Part part) {
  return parts_of(process.moments[moment].memory, 0)[static_cast<size_t>(part)];
}

bool was_measured_as_it_ran(const ledger::Process& process) {
  return process.moments.size() > 1 && process.moments.end()[-2].memory.is_itemised;
}

}  // namespace

const PartWords& words_for(Part part) {
  static constexpr std::array<PartWords, kPartCount> kWords = {{
      {"files", "code and mapped files"},
      {"mmap", "mmap heap"},
      {"malloc", "malloc heap"},
      {"allocator_free", "the allocator's free memory"},
      {"stacks", "thread stacks"},
      {"tool", "heapledger's own"},
      {"rest", "variables and unseen mappings"},
  }};
  return kWords[static_cast<size_t>(part)];
}

std::string_view label_of(Part part, const ledger::Process& process) {
  return part == Part::kRest && process.is_joined_late ? "older, free and unseen memory"
                                                       : words_for(part).label;
}

std::array<uint64_t, kPartCount> parts_of(const wire::Memory& memory, uint64_t malloc_outstanding) {
  std::array<uint64_t, kPartCount> parts{};
  uint64_t left = memory.resident_bytes;
  const auto take = [&](Part part, uint64_t bytes) {
    left -= parts[static_cast<size_t>(part)] = std::min(bytes, left);
  };
  take(Part::kFiles, memory.file_bytes);
  take(Part::kMappings, memory.mapping_bytes);
  take(Part::kTool, memory.tool_bytes);
  take(Part::kMalloc, memory.is_itemised ? memory.malloc_bytes : malloc_outstanding);
  take(Part::kAllocator, memory.allocator_bytes);
  take(Part::kStacks, memory.stack_bytes);
  take(Part::kRest, left);
  return parts;
}

std::vector<PartGrowth> find_growing_parts(const ledger::Process& process) {
  std::vector<PartGrowth> growing;
  if (!was_measured_as_it_ran(process)) return growing;
  // Otherwise the bytes have only moved, as when a cache is emptied and the allocator keeps its
  // pages.
  const Growth whole = growth_of(
      process, [&](size_t moment) { return process.moments[moment].memory.resident_bytes; });
  if (whole.trend != Trend::kGrowing) return growing;
  for (const Part part :
       {Part::kAllocator, Part::kStacks, Part::kRest, Part::kFiles, Part::kTool}) {
    const Growth growth =
        growth_of(process, [&](size_t moment) { return part_at(process, moment, part); });
    // A heap that grows drags other parts along a little.
    if (growth.trend != Trend::kGrowing || growth.bytes_per_second < whole.bytes_per_second / 4)
      continue;
    const bool is_ours =
        part == Part::kTool || (part == Part::kAllocator && has_stand_in_allocator(process));
    const bool is_counted = !is_ours && part != Part::kFiles;
    // Those that do not count rise in any start-up, and ours make that longer.
    const uint64_t start_up_us = (part == Part::kTool ? 6 : 1) * kLongestStartUpUs;
    if (is_counted || watched_us(process.moments) > start_up_us)
      growing.push_back({part, growth, is_counted});
  }
  return growing;
}

uint64_t unexplained_rise(const ledger::Process& process) {
  if (was_measured_as_it_ran(process)) return 0;
  const Growth growth = growth_of(process, [&](size_t moment) {
    return less(process.moments[moment].resident_bytes,
                process.heaps[wire::kMallocHeap].timeline[moment].outstanding.bytes);
  });
  return growth.trend == Trend::kGrowing ? growth.gained_bytes : 0;
}

bool has_stand_in_allocator(const ledger::Process& process) {
  return process.allocator == "mimalloc" &&
         process.heaps[wire::kMallocHeap].coverage != wire::Coverage::kSampled;
}

}  // namespace heapledger::analysis
