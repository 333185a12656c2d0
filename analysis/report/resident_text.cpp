#include "analysis/report/resident_text.h"

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"

namespace heapledger::analysis {
namespace {

// Empty if there is nothing to say of the allocator.
std::string fragmentation_advice(const ProcessProfile& process,
                                 const std::array<uint64_t, kPartCount>& parts, bool shows_growth) {
  constexpr uint64_t kLeastWorthSaying = uint64_t{16} << 20;
  const ledger::Process& record = *process.record;
  const uint64_t free = parts[static_cast<size_t>(Part::kAllocator)];
  const bool is_fragmented =
      std::ranges::count(process.growing_parts, Part::kAllocator, &PartGrowth::part) != 0 ||
      free > std::max(kLeastWorthSaying, parts[static_cast<size_t>(Part::kMalloc)]);
  if (has_stand_in_allocator(record)) {
    // Whoever looks for growth and finds none should know what cannot show.
    const bool may_be_missed = !shows_growth && watched_us(record.moments) >= kShortestRunUs;
    return is_fragmented || may_be_missed
               ? "Small blocks came from heapledger's allocator. To see how the program's own "
                 "would "
                 "fragment, run with --allocator=program or --mode=sample."
               : "";
  }
  if (!is_fragmented) return "";
  return cat("The heap is fragmented: the allocator keeps ", format_bytes(free),
             " that the program has freed. ",
             record.allocator == "glibc" || record.allocator == "mimalloc"
                 ? "What usually helps: MALLOC_ARENA_MAX=2 with many threads, "
                   "MALLOC_MMAP_THRESHOLD_=65536 with large "
                   "short-lived blocks, or a call of malloc_trim(0) now and then."
                 : "What usually helps is its setting for how soon free pages are given back.");
}

}  // namespace

void write_resident_memory(Page& page, const Report& report) {
  const std::vector<ProcessProfile>& processes = report.profile.processes();
  if (processes.empty()) return;
  const auto resident = [](const ProcessProfile& process) {
    return process.record->memory ? process.record->memory->resident_bytes : 0;
  };
  const std::vector<GrowingPart>& growing = report.summary.growing_parts;
  const ProcessProfile& process = growing.empty()
                                      ? *std::ranges::max_element(processes, {}, resident)
                                      : *growing.front().process;
  const ledger::Process& record = *process.record;
  if (resident(process) == 0 || process.moment) return;
  const auto parts = parts_of(*record.memory, process.main_heap().outstanding.bytes);
  std::vector<std::string> phrases;
  for (size_t index = 0; index < kPartCount; ++index) {
    const auto part = static_cast<Part>(index);
    if (parts[index] == 0) continue;
    phrases.push_back(cat(
        format_bytes(parts[index]), " ",
        part == Part::kRest && !record.memory->is_itemised ? "besides" : label_of(part, record)));
  }
  const std::string whose = processes.size() == 1 ? "" : " of " + process.label();
  page.line();
  page.paragraph("", {cat("Resident memory", whose, " at the end was ",
                          format_bytes(resident(process)), ": ", join_words(phrases), "."),
                      growing.empty() ? Style::kDim : Style::kPlain});
  const bool shows_growth =
      std::ranges::count(report.summary.causes, Concern::kGrowing, &Cause::concern) != 0;
  const std::string advice = fragmentation_advice(process, parts, shows_growth);
  if (!advice.empty())
    page.paragraph("", {advice, has_stand_in_allocator(record) ? Style::kDim : Style::kPlain});
}

}  // namespace heapledger::analysis
