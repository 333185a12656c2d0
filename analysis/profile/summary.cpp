#include "analysis/profile/summary.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/rollup.h"
#include "collector/wire/site_id.h"

namespace heapledger::analysis {
namespace {

// The part of a site that a concern is about.
Amount part_of(const ProcessProfile& process, const Site& site, Concern concern) {
  if (site.counts_as_growing()) return concern == Concern::kGrowing ? site.growth.peak : Amount();
  if (site.outstanding.blocks == 0) return concern == Concern::kFreed ? site.allocated : Amount();
  if (!process.is_classified(*site.heap) || site.may_lose())
    return concern == Concern::kKept ? site.unsuppressed() : Amount();
  return site.counted(concern == Concern::kLost           ? kSurelyLost
                      : concern == Concern::kPossiblyLost ? kPossible
                      : concern == Concern::kKept         ? kReachable
                                                          : 0);
}

class CauseFinder {
 public:
  CauseFinder(const Profile& profile, const View& view)
      : separately_(view.all_sites), is_listed_(profile, view) {}

  void add(const ProcessProfile& process, Concern concern) {
    if (concern == Concern::kFreed && !separately_) return;
    std::vector<size_t> in_order;  // The entries of the rows.
    const auto key = [&](const Site& site) -> std::optional<uint64_t> {
      const Amount amount = is_listed_(site) ? part_of(process, site, concern) : Amount();
      if (amount.blocks == 0) return std::nullopt;
      const size_t position = add_part(process, site, concern, amount);
      if (std::exchange(entries_[position].last_process, &process) != &process)
        in_order.push_back(position);
      return position;
    };
    const std::vector<Total> rows = rollup(process, key, History::kWithout);
    for (size_t index = 0; index < rows.size(); ++index) {
      Entry& entry = entries_[in_order[index]];
      entry.sum.add(process, rows[index]);
      ++entry.cause.process_count;
    }
  }

  std::vector<Cause> causes() && {
    std::vector<Cause> causes;
    causes.reserve(entries_.size());
    for (Entry& entry : entries_) {
      Cause& cause = causes.emplace_back(std::move(entry.cause));
      const Site* largest = cause.site;
      static_cast<Total&>(cause) = entry.sum.total();
      cause.site = largest;
    }
    std::ranges::stable_sort(causes, {}, [](const Cause& cause) {
      return std::tuple(cause.concern, cause.scope == kSystemScope, ~cause.bytes_per_second,
                        ~cause.amount.bytes);
    });
    return causes;
  }

 private:
  struct Entry {
    Cause cause;
    TotalOverProcesses sum;
    uint64_t largest = 0;
    const ProcessProfile* last_process = nullptr;
  };

  // What the sites of a cause have in common, and whether they are from before main.
  std::pair<uint64_t, bool> common_ground(const ProcessProfile& process, const Site& site,
                                          Concern concern) {
    process.expand(site.where.stack, stack_);
    const bool is_users = stack_.empty() || user_frame(stack_) != nullptr ||
                          user_frame(process.stack(site.where.thread_origin)) != nullptr;
    const bool is_start_up = !is_users && stack_.back()->role == FrameRole::kLoader;
    if (separately_) return {site.id, is_start_up};
    // Growth that shows only in a wide group is one cause, and not many too small to see.
    if (concern == Concern::kGrowing && site.judged_by >= Grouping::kScope) return {2, false};
    if (is_users || site.scope == kSystemScope || concern <= Concern::kLost)
      return {site.cause, is_start_up};
    if (is_start_up) return {1, true};
    const Frame& entry = *stack_[entry_position(stack_, owner_of_bytes(stack_))];
    return {entry.is_python() ? entry.function->identity
                              : wire::mix_id(entry.module->identity, entry.address->function_start),
            false};
  }

  // Returns the cause's position.
  size_t add_part(const ProcessProfile& process, const Site& site, Concern concern, Amount amount) {
    const auto [ground, is_start_up] = common_ground(process, site, concern);
    const auto [position, is_new] =
        positions_.try_emplace({concern, site.heap, site.scope, site.pool,
                                wire::mix_id(stable_hash(process.service), ground)},
                               entries_.size());
    Entry& entry = is_new ? entries_.emplace_back() : entries_[position->second];
    Cause& cause = entry.cause;
    // A block that was lost directly says more than the blocks that hung from it.
    const uint64_t weight = concern == Concern::kLost      ? site.counted(kDefinite).bytes
                            : concern == Concern::kGrowing ? site.growth.gained_bytes
                                                           : amount.bytes;
    if (is_new || weight > entry.largest) {
      entry.largest = weight;
      cause.process = &process;
      cause.site = &site;
      cause.is_start_up = is_start_up;
    }
    cause.concern = concern;
    cause.amount += amount;
    if (concern != Concern::kFreed) cause.gains.add(process, site, amount.bytes);
    cause.indirectly_lost += site.counted(kIndirect);
    return position->second;
  }

  bool separately_;
  SiteFilter is_listed_;
  absl::flat_hash_map<std::tuple<Concern, const Heap*, ScopeId, const PoolRule*, uint64_t>, size_t>
      positions_;
  std::deque<Entry> entries_;
  Stack stack_;
};

// The rows that `rows_of` gives for each process, added up by `key_of` and in its order.
std::vector<Total> over_processes(const Profile& profile, auto rows_of, auto&& key_of) {
  std::map<decltype(key_of(std::declval<Total>())), TotalOverProcesses> sums;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Total& row : process.*rows_of) sums[key_of(row)].add(process, row);
  }
  std::vector<Total> rows;
  rows.reserve(sums.size());
  for (const auto& [key, sum] : sums) rows.push_back(sum.total());
  return rows;
}

std::vector<Total> scopes_by_service(const Profile& profile) {
  std::map<std::tuple<std::string_view, ScopeId, Heap>, TotalOverProcesses> sums;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Total& row : process.scopes)
      sums[{process.service, row.scope, *row.heap}].add(process, row);
  }
  std::vector<Total> rows;
  for (const auto& [key, sum] : sums) rows.emplace_back(sum.total()).service = std::get<0>(key);
  return rows;
}

std::vector<FindingGroup> finding_groups(const Profile& profile) {
  std::vector<FindingGroup> groups;
  std::map<std::pair<wire::FindingKind, uint64_t>, size_t> positions;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Finding& finding : process.findings) {
      if (finding.suppression != nullptr) continue;
      const auto [position, is_new] =
          positions.try_emplace({finding.record->facts.kind, finding.site}, groups.size());
      if (is_new) groups.push_back({&process, &finding});
      FindingGroup& group = groups[position->second];
      if (says_more(finding.record->facts, group.finding->record->facts)) {
        group.process = &process;
        group.finding = &finding;
      }
      group.count += finding.count;
      ++group.process_count;
    }
  }
  return groups;
}

std::vector<Shortage> shortages_of(const Profile& profile) {
  std::vector<Shortage> all;
  for (const ProcessProfile& process : profile.processes()) {
    for (const wire::Shortage& record : process.record->shortages)
      all.push_back({&process, &record, process.heaps[record.request.heap - 1].heap});
  }
  std::ranges::stable_sort(all, std::greater(), [](const Shortage& shortage) {
    return shortage.process->record->start_unix_us + shortage.record->time_us;
  });
  return all;
}

std::vector<GrowingPart> growing_parts_of(const Profile& profile) {
  std::vector<GrowingPart> all;
  for (const ProcessProfile& process : profile.processes()) {
    for (const PartGrowth& part : process.growing_parts) all.push_back({part, &process});
  }
  std::ranges::stable_sort(all, std::greater(), [](const GrowingPart& part) {
    return std::pair(part.is_counted, part.growth.bytes_per_second);
  });
  std::array<bool, kPartCount> is_listed{};
  std::erase_if(all, [&](const GrowingPart& part) {
    return std::exchange(is_listed[static_cast<size_t>(part.part)], true);
  });
  return all;
}

}  // namespace

SiteFilter::SiteFilter(const Profile& profile, const View& view)
    : view_(view), scopes_(profile.scopes().size(), view.scopes.empty()) {
  for (const std::string& name : view.scopes) {
    if (const auto scope = profile.scopes().find(name)) scopes_[*scope] = true;
  }
}

Summary summarize(const Profile& profile, const View& view) {
  CauseFinder finder(profile, view);
  for (const ProcessProfile& process : profile.processes()) {
    for (const Concern concern : {Concern::kGrowing, Concern::kLost, Concern::kPossiblyLost,
                                  Concern::kKept, Concern::kFreed})
      finder.add(process, concern);
  }
  std::vector<Total> scopes = scopes_by_service(profile);
  std::ranges::stable_sort(scopes, std::greater(), [](const Total& row) {
    return std::pair(row.outstanding.bytes, row.allocated.bytes);
  });
  Summary summary = {
      growing_parts_of(profile),
      over_processes(profile, &ProcessProfile::heaps, [](const Total& row) { return *row.heap; }),
      std::move(scopes),
      over_processes(profile, &ProcessProfile::pools,
                     [](const Total& row) { return std::pair(row.site->pool, *row.heap); }),
      std::move(finder).causes(),
      finding_groups(profile),
      shortages_of(profile)};
  const auto growing =
      std::ranges::equal_range(summary.causes, Concern::kGrowing, {}, &Cause::concern);
  std::ranges::stable_partition(growing, [&](const Cause& cause) {
    return !is_told_by_pool(summary, cause, [](const Total& row) { return row.bytes_per_second; });
  });
  return summary;
}

std::string owner_label(const Scopes& scopes, ScopeId scope, bool inferred) {
  return cat(scopes[scope].name, inferred ? " (inferred)" : "");
}

std::string owner_label(const Scopes& scopes, ScopeId scope, const Heap* heap, bool inferred) {
  return heap->label(owner_label(scopes, scope, inferred));
}

std::string row_label(const Scopes& scopes, const Total& row) {
  return cat(row.service, row.service.empty() ? "" : ": ", row.heap->label(scopes[row.scope].name));
}

std::string pool_switch(const PoolRule& pool) { return absl::StrJoin(pool.switches, ", or "); }

std::string frame_label(const Frame& frame) {
  const bool has_place = !frame.file.empty();
  return truncated(frame_title(frame), 80) + (has_place ? cat(" (", frame_place(frame), ")") : "");
}

}  // namespace heapledger::analysis
