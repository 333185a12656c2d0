#include "analysis/profile/peaks.h"

#include <algorithm>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/rollup.h"
#include "collector/wire/site_id.h"

namespace heapledger::analysis {
namespace {

void add_peak_of_heap(const Profile& profile, const View& view, const Heap& heap,
                      std::vector<Peak>& peaks) {
  const ProcessProfile* highest = nullptr;
  const ledger::Heap* record = nullptr;
  for (const ProcessProfile& process : profile.processes()) {
    const auto total = std::ranges::find(process.heaps, &heap, &HeapTotal::heap);
    if (total == process.heaps.end() || process.record->moments.empty() ||
        total->peak.bytes <= (record == nullptr ? 0 : record->peak.bytes))
      continue;
    highest = &process;
    record = total->record;
  }
  if (highest == nullptr) return;
  Peak& peak = peaks.emplace_back();
  peak.heap = &heap;
  peak.bytes = record->peak.bytes;
  find_owners(profile, view, *highest, moment_of_peak(*record), peak);
}

// Freed memory often stays resident, so of the moments that are nearly as high, the one that tells
// the most is that at which the heaps were fullest.
size_t fullest_moment_near(uint64_t resident_bytes, const ProcessProfile& process) {
  const std::vector<ledger::Moment>& moments = process.record->moments;
  std::pair<uint64_t, size_t> fullest = {0, kNoMoment};
  for (size_t moment = 0; moment < moments.size(); ++moment) {
    if (moments[moment].resident_bytes < resident_bytes - resident_bytes / 20) continue;
    const uint64_t held = sum_over_heaps(process.heaps, [&](const HeapTotal& total) {
      return total.heap->device ? 0 : total.record->timeline[moment].outstanding.bytes;
    });
    if (fullest.second == kNoMoment || held > fullest.first) fullest = {held, moment};
  }
  return fullest.second;
}

void add_resident_peak(const Profile& profile, const View& view, std::vector<Peak>& peaks) {
  Peak peak;
  const ProcessProfile* highest = nullptr;
  for (const ProcessProfile& process : profile.processes()) {
    const std::vector<ledger::Moment>& moments = process.record->moments;
    const auto top = std::ranges::max_element(moments, {}, &ledger::Moment::resident_bytes);
    if (top == moments.end() || top->resident_bytes <= peak.bytes) continue;
    highest = &process;
    peak.bytes = top->resident_bytes;
  }
  if (highest == nullptr) return;
  find_owners(profile, view, *highest, fullest_moment_near(peak.bytes, *highest), peak);
  peaks.push_back(std::move(peak));
}

}  // namespace

std::string Peak::title() const { return heap != nullptr ? heap->title() : "resident memory"; }

void find_owners(const Profile& profile, const View& view, const ProcessProfile& process,
                 size_t moment, Peak& peak) {
  peak.time_us = process.record->moments[moment].time_us;
  peak.process = &process;
  peak.scopes = rollup_at(process, moment, [&](const Site& site) {
    const bool is_part = peak.heap != nullptr ? site.heap == peak.heap
                                              : site.heap->within.empty() && !site.heap->device;
    return is_part ? std::optional(key_of(site, Grouping::kScope)) : std::nullopt;
  });
  if (peak.heap == nullptr) return;
  const SiteFilter is_listed(profile, view);
  peak.owners = rollup_at(process, moment, [&](const Site& site) -> std::optional<uint64_t> {
    if (site.heap != peak.heap || !is_listed(site)) return std::nullopt;
    // Which operator made a pool grow is chance.
    return site.pool != nullptr ? stable_hash(site.pool->name)
                                : wire::mix_id(site.purpose, site.scope);
  });
}

std::vector<Peak> find_peaks(const Profile& profile, const View& view) {
  std::vector<Peak> peaks;
  for (const Heap& heap : profile.heaps()) {
    if (view.shows(heap)) add_peak_of_heap(profile, view, heap, peaks);
  }
  if (view.heap.empty()) add_resident_peak(profile, view, peaks);
  return peaks;
}

std::string peak_scopes(const Peak& peak) {
  const Scopes& scopes = peak.process->scope_table();
  std::vector<std::string> parts;
  parts.reserve(peak.scopes.size());
  for (const Total& row : peak.scopes) {
    parts.push_back(cat(
        format_bytes(row.outstanding.bytes), " in ",
        peak.heap != nullptr ? scopes[row.scope].name : row.heap->label(scopes[row.scope].name)));
  }
  uint64_t held = 0;
  for (const Total& row : peak.scopes) held += row.outstanding.bytes;
  return cat(first_few(parts, 2),
             peak.heap == nullptr && held > peak.bytes ? ", not all of it resident" : "");
}

}  // namespace heapledger::analysis
