#include "analysis/diff/diff.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "collector/wire/site_id.h"

namespace heapledger::analysis {
namespace {

// A diff makes thousands of comparisons, and none of them may fail a gate by chance.
constexpr double kLeastChangeInErrors = 4;

std::string without_version(std::string name) {
  std::erase_if(name, [](char letter) {
    return std::string_view("0123456789.-_").find(letter) != std::string_view::npos;
  });
  return name;
}

// A number for each process that is equal for processes that ran the same program. A name that only
// one run has is taken without its version; and the programs that the user started always match.
BySide<std::vector<uint64_t>> pair_programs(const BySide<const Profile*>& profiles) {
  BySide<std::vector<std::string>> names;
  for (const Side side : {kOld, kNew}) {
    for (const ledger::Process& process : profiles[side]->ledger().processes)
      names[side].push_back(program_name(process));
  }
  const auto rename_unpaired = [&](auto&& rename) {
    const BySide<std::set<std::string>> known = {
        {{names[kOld].begin(), names[kOld].end()}, {names[kNew].begin(), names[kNew].end()}}};
    for (const Side side : {kOld, kNew}) {
      const std::vector<std::string> before = names[side];
      for (std::string& name : names[side]) {
        if (!known[1 - side].contains(name)) name = rename(name, before);
      }
    }
  };
  rename_unpaired(
      [](const std::string& name, const auto& /*all*/) { return without_version(name); });
  rename_unpaired(
      [](const std::string& name, const auto& all) { return name == all.front() ? "" : name; });
  BySide<std::vector<uint64_t>> programs;
  for (const Side side : {kOld, kNew}) {
    for (const std::string& name : names[side]) programs[side].push_back(stable_hash(name));
  }
  return programs;
}

// Two snapshots of a process that had stopped sampling before the first. Their estimates err alike,
// except for the sampled blocks that were freed in between.
bool have_same_samples(const ledger::Ledger& before, const ledger::Ledger& after) {
  return std::ranges::equal(before.processes, after.processes,
                            [](const ledger::Process& one, const ledger::Process& other) {
                              return one.stream == other.stream && exact_since_us(one) &&
                                     exact_since_us(one) == exact_since_us(other);
                            });
}

// Two moments of one ledger, or two snapshots of one process.
bool is_later_view(const Profile& before, const Profile& after) {
  const std::vector<ledger::Process>& processes = before.ledger().processes;
  if (&before.ledger() == &after.ledger()) return true;
  return !processes.empty() &&
         std::ranges::equal(processes, after.ledger().processes,
                            [](const ledger::Process& one, const ledger::Process& other) {
                              return one.stream == other.stream && one.start_unix_us != 0 &&
                                     one.start_unix_us == other.start_unix_us;
                            });
}

// Whether sampling alone could explain how `parts` of the `sums` (of sites or scopes) differ.
bool is_noise(const Diff& diff, const Heap& heap, const auto& sums, const BySide<Amount>& parts) {
  double change = 0;
  double variance = 0;
  for (const Side side : {kOld, kNew}) {
    Usage whole;
    whole.outstanding = sums[side].outstanding;
    whole.outstanding_variance = sums[side].outstanding_variance;
    double own = whole.variance_in(parts[side]);
    // Having no sample at a site does not show that it holds nothing.
    if (diff.sample_bytes[side] > diff.sample_bytes[1 - side] &&
        diff.sampled_heaps[side].contains(heap)) {
      own = std::max(own, expected_variance(parts[1 - side], diff.sample_bytes[side]));
    }
    const double units = diff.work.shows_slope ? 1 : diff.work.units[side];
    change = static_cast<double>(parts[side].bytes) / units - change;
    variance += own / (units * units);
  }
  if (diff.shares_samples && !diff.work.is_given) {
    variance = std::abs(sums[kOld].outstanding_variance - sums[kNew].outstanding_variance);
  }
  return variance != 0 && std::abs(change) <= kLeastChangeInErrors * std::sqrt(variance);
}

// Work::difference in the part of the `sums` that `part_of` picks, or 0 if that is noise.
double real_difference(const Diff& diff, const Heap& heap, const auto& sums, auto part_of) {
  const BySide<Amount> parts = {std::invoke(part_of, sums[kOld]), std::invoke(part_of, sums[kNew])};
  return is_noise(diff, heap, sums, parts)
             ? 0
             : diff.work.difference(parts[kOld].bytes, parts[kNew].bytes);
}

// The same for what is lost. Bytes that no scan has judged may or may not be, so only a change that
// they cannot explain is one.
double certain_change_in_losses(const Diff& diff, const Heap& heap, const auto& sums) {
  const double change = real_difference(diff, heap, sums, [](const auto& sum) { return sum.lost; });
  if (!diff.compares_losses() || change == 0) return 0;
  const auto& [before, after] = sums;
  const double one_way =
      diff.work.difference(before.lost.bytes + before.unscanned_bytes, after.lost.bytes);
  const double other_way =
      diff.work.difference(before.lost.bytes, after.lost.bytes + after.unscanned_bytes);
  const auto [least, most] = std::minmax(one_way, other_way);
  return std::clamp(0.0, least, most);
}

Change change_of(const Diff& diff, const Heap& heap, const SiteGroup& sums) {
  const Work& work = diff.work;
  const Amount before = sums[kOld].outstanding;
  const Amount after = sums[kNew].outstanding;
  if (is_noise(diff, heap, sums, {before, after})) return Change::kSame;
  if ((before.blocks == 0) != (after.blocks == 0))
    return before.blocks == 0 ? Change::kNew : Change::kGone;
  const double difference = work.difference(before.bytes, after.bytes);
  if (difference == 0) return Change::kSame;
  return (work.shows_slope ? after.bytes > before.bytes : difference > 0) ? Change::kGrew
                                                                          : Change::kShrank;
}

// A trend is a judgement, and may flip between two like runs; the most that was held does not.
Change growth_of(const SiteGroup& sums, const Diff& diff) {
  const Work& work = diff.work;
  const auto outgrows_other = [&](Side side) {
    const SiteSum& other = sums[1 - side];
    return sums[side].bytes_per_second > 2 * other.bytes_per_second &&
           static_cast<double>(sums[side].peak_bytes) / work.units[side] >
               2 * static_cast<double>(other.peak_bytes) / work.units[1 - side];
  };
  const bool both_grow = sums[kOld].bytes_per_second != 0 && sums[kNew].bytes_per_second != 0;
  if (outgrows_other(kNew)) return both_grow ? Change::kGrew : Change::kNew;
  const bool is_known_now =
      diff.assurance(kNew, Question::kGrowth).holds() && !sums[kNew].has_unknown_trend;
  if (!is_known_now || !outgrows_other(kOld)) return Change::kSame;
  return both_grow ? Change::kShrank : Change::kGone;
}

std::vector<SiteChange> compare_sites(const std::vector<SiteGroup>& groups, const Diff& diff) {
  std::vector<SiteChange> sites;
  sites.reserve(groups.size());
  for (const SiteGroup& sums : groups) {
    const Heap& heap = *sums[sums[kNew].site != nullptr ? kNew : kOld].site->heap;
    const BySide<Amount> held = {Amount{sums[kOld].held_bytes, sums[kOld].outstanding.blocks},
                                 Amount{sums[kNew].held_bytes, sums[kNew].outstanding.blocks}};
    const double lost = certain_change_in_losses(diff, heap, sums);
    const double at_most = real_difference(diff, heap, sums, &SiteSum::lost);
    sites.push_back({sums, change_of(diff, heap, sums),
                     is_noise(diff, heap, sums, held) ? Change::kSame : growth_of(sums, diff),
                     real_difference(diff, heap, sums, &SiteSum::counted), lost,
                     at_most > 0 ? at_most - lost : 0});
  }
  std::ranges::sort(sites, std::greater(), [](const SiteChange& site) {
    return std::tuple(site.change != Change::kSame, std::abs(site.bytes), site.shown().held_bytes,
                      site.shown().site->id);
  });
  return sites;
}

// The change in a level that depends on timing, or 0 if it is less than `share` of the smaller one,
// too small to matter, or within the sampling error.
double notable_change(const BySide<uint64_t>& bytes, double share, double variance) {
  constexpr double kLeastBytes = 256 << 10;
  const auto before = static_cast<double>(bytes[kOld]);
  const auto after = static_cast<double>(bytes[kNew]);
  const double least = std::max(
      {kLeastBytes, share * std::min(before, after), kLeastChangeInErrors * std::sqrt(variance)});
  return std::abs(after - before) >= least ? after - before : 0;
}

void compare_levels(const Diff& diff, ScopeChange& scope) {
  constexpr double kPeakShare = 0.1;
  constexpr double kFootprintShare = 0.5;
  // Over a shorter run, the median is wherever the start-up happens to be.
  constexpr uint64_t kShortestRunForFootprintUs = 1'000'000;
  if (diff.is_interval || diff.work.is_given) return;
  const auto& [before, after] = scope.rows;
  BySide<uint64_t> heap_peaks{};
  double variance = 0;
  bool is_long_enough = true;
  for (const Side side : {kOld, kNew}) {
    for (const Total& heap : diff.summaries[side].heaps) {
      if (*heap.heap == *scope.heap) heap_peaks[side] = heap.peak.bytes;
    }
    const bool is_sampled = diff.sampled_heaps[side].contains(*scope.heap);
    variance += std::max(
        scope.rows[side].peak_variance,
        is_sampled ? expected_variance(scope.rows[1 - side].peak, diff.sample_bytes[side]) : 0);
    is_long_enough &= std::ranges::any_of(
        diff.profiles[side]->ledger().processes, [](const ledger::Process& process) {
          return watched_us(process.moments) >= kShortestRunForFootprintUs;
        });
  }
  // Only the heap's peak is exact. A scope's spike between two moments is seen by chance.
  const double of_heap = notable_change(heap_peaks, 0, 0);
  const double of_scope =
      notable_change({before.peak.bytes, after.peak.bytes}, kPeakShare, variance);
  if (of_heap * of_scope > 0) scope.peak_bytes = of_scope;
  if (is_long_enough) {
    scope.footprint_bytes =
        notable_change({before.footprint, after.footprint}, kFootprintShare, variance);
  }
}

std::vector<ScopeChange> compare_scopes(const Diff& diff) {
  std::map<std::pair<std::string, Heap>, BySide<Total>> rows;
  for (const Side side : {kOld, kNew}) {
    for (const Total& row : diff.summaries[side].scopes) {
      if (row.allocated.blocks != 0)
        rows[{diff.profiles[side]->scope_name(row.scope), *row.heap}][side] = row;
    }
  }
  std::vector<ScopeChange> scopes;
  scopes.reserve(rows.size());
  const auto counted_part = [](const Total& row) {
    return row.scope == kSystemScope ? Amount() : row.unsuppressed();
  };
  for (const auto& [key, pair] : rows) {
    const auto& [name, heap] = key;
    scopes.push_back({name, pair[pair[kNew].heap != nullptr ? kNew : kOld].heap, pair,
                      real_difference(diff, heap, pair, &Total::outstanding),
                      real_difference(diff, heap, pair, counted_part),
                      certain_change_in_losses(diff, heap, pair)});
    compare_levels(diff, scopes.back());
  }
  std::ranges::stable_sort(scopes, std::greater(), [](const ScopeChange& scope) {
    const auto [least, most] =
        std::minmax(scope.rows[kOld].outstanding.bytes, scope.rows[kNew].outstanding.bytes);
    return std::tuple(scope.rows[kOld].bytes_per_second + scope.rows[kNew].bytes_per_second != 0,
                      std::max<double>(most - least, std::abs(scope.peak_bytes)), most);
  });
  return scopes;
}

std::vector<FindingChange> compare_findings(const Diff& diff, const StackKeys& keys) {
  std::vector<FindingChange> changes;
  for (const Side side : {kNew, kOld}) {
    for (const FindingGroup& group : diff.summaries[side].findings) {
      changes.push_back({side == kNew ? Change::kNew : Change::kGone, side, group});
    }
  }
  for (const KeyLevel level : {kEveryFrame, kSharedFrames, kSharedNames, kBothEnds}) {
    std::map<std::pair<wire::FindingKind, uint64_t>, BySide<std::vector<FindingChange*>>> buckets;
    for (FindingChange& change : changes) {
      if (change.change == Change::kSame) continue;
      const wire::Finding& facts = change.group.finding->record->facts;
      const Stack stack = change.group.process->stack(facts.has_block ? facts.allocated.stack
                                                                      : facts.accessed_stack);
      buckets[{facts.kind, keys.key(level, change.side, stack, owner_of_code(stack))}][change.side]
          .push_back(&change);
    }
    for (const auto& [key, sides] : buckets) {
      const size_t pairs = std::min(sides[kOld].size(), sides[kNew].size());
      for (size_t index = 0; index < pairs; ++index)
        sides[kOld][index]->change = sides[kNew][index]->change = Change::kSame;
    }
  }
  // A finding is not gone from a run that could not have shown it.
  const bool may_be_gone = diff.assurance(kNew, Question::kCorruption).holds();
  std::erase_if(changes, [&](const FindingChange& change) {
    return change.side == kOld && (change.change == Change::kSame || !may_be_gone);
  });
  return changes;
}

// By name; a name may stand for several files. The value tells builds apart.
std::map<std::string, std::map<std::string, ModuleVersion>> versions_in(const Profile& profile) {
  std::map<std::string, std::map<std::string, ModuleVersion>> versions;
  for (const auto& [key, module] : profile.frames().modules()) {
    const ledger::Module& file = *module.file;
    if (file.path.empty() || file.role == wire::ModuleRole::kInterposer) continue;
    const ModuleNames& names = *module.names;
    if (module.scope == kSystemScope && names.addresses.empty()) continue;
    const std::string build_id = hex_bytes(file.build_id);
    const std::string build =
        build_id.empty() ? cat(file.file_bytes, " ", file.modified_ns) : build_id;
    if (!names.package.version.empty() && module.scope != kSystemScope) {
      versions[names.package.name][names.package.version] = {file.path, "", names.package.version};
      continue;
    }
    if (file.is_python()) {
      // Another checkout has other times.
      if (module.scope == kAppScope && file.file_bytes != 0)
        versions[std::string(wire::portable_name(file.path))][cat(file.file_bytes)] = {
            file.path, "", cat(file.file_bytes, " bytes")};
      continue;
    }
    const std::string name = file.role == wire::ModuleRole::kExecutable
                                 ? library_name("", file.path)
                                 : library_name(file.soname, file.path);
    const std::string stored = names.strings[names.version];
    versions[name][build] = {file.path, build_id,
                             stored.empty() ? library_version(file.soname, file.path) : stored,
                             false, file.file_bytes};
    for (const EmbeddedName& embedded : names.embedded) {
      const std::string& version = names.strings[embedded.version];
      if (!version.empty())
        versions[names.strings[embedded.scope]][version] = {file.path, build_id, version, true};
    }
  }
  return versions;
}

std::vector<ModuleChange> compare_modules(const BySide<const Profile*>& profiles) {
  BySide<std::map<std::string, std::map<std::string, ModuleVersion>>> versions = {
      versions_in(*profiles[kOld]), versions_in(*profiles[kNew])};
  std::map<std::string, ModuleChange> changes;
  for (const Side side : {kOld, kNew}) {
    for (const auto& [name, builds] : versions[side]) {
      const auto others = versions[1 - side].find(name);
      for (const auto& [build, version] : builds) {
        if (others != versions[1 - side].end() && others->second.contains(build)) continue;
        changes[name].name = name;
        changes[name].versions[side] = version;
      }
    }
  }
  std::vector<ModuleChange> modules;
  modules.reserve(changes.size());
  for (const auto& [name, change] : changes) modules.push_back(change);
  std::ranges::stable_sort(modules, {}, [](const ModuleChange& module) {
    const auto& [before, after] = module.versions;
    return !before || !after ? 2 : before->version == after->version ? 1 : 0;
  });
  return modules;
}

}  // namespace

std::string_view change_name(Change change) {
  constexpr std::array<std::string_view, 5> kNames = {"new", "grew", "shrank", "gone", "same"};
  return kNames[static_cast<size_t>(change)];
}

// What is made once is the same however much work was done.
double Work::difference(uint64_t old_bytes, uint64_t new_bytes) const {
  if (old_bytes == new_bytes) return 0;
  const auto before = static_cast<double>(old_bytes);
  const auto after = static_cast<double>(new_bytes);
  if (shows_slope) return (after - before) / (units[kNew] - units[kOld]);
  return (after * units[kOld] - before * units[kNew]) / (units[kOld] * units[kNew]);
}

Diff::Diff(const Profile& old_run, const Profile& new_run,
           const std::optional<BySide<double>>& units)
    : profiles{&old_run, &new_run},
      summaries{summarize(old_run, {}), summarize(new_run, {})},
      modules(compare_modules(profiles)) {
  if (units) {
    const bool is_one_version = std::ranges::none_of(modules, [](const ModuleChange& module) {
      return module.versions[kOld] && module.versions[kNew];
    });
    work = {*units, true, is_one_version && (*units)[kOld] != (*units)[kNew]};
  }
  for (const Side side : {kOld, kNew}) {
    for (const ProcessProfile& process : profiles[side]->processes()) {
      sample_bytes[side] = std::max(sample_bytes[side], sample_bytes_of(*process.record));
      for (const HeapTotal& total : process.heaps) {
        if (total.record->coverage == wire::Coverage::kSampled)
          sampled_heaps[side].insert(*total.heap);
      }
    }
    for (size_t question = 0; question < static_cast<size_t>(Question::kCount); ++question) {
      assurances[side].push_back(assurance_of(*profiles[side], static_cast<Question>(question)));
    }
  }
  shares_samples = have_same_samples(old_run.ledger(), new_run.ledger());
  is_interval = is_later_view(old_run, new_run);
  const StackKeys keys(profiles);
  scopes = compare_scopes(*this);
  sites = compare_sites(match_sites(profiles, keys, pair_programs(profiles), is_interval), *this);
  findings = compare_findings(*this, keys);
}

}  // namespace heapledger::analysis
