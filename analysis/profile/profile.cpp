#include "analysis/profile/profile.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/group_growth.h"
#include "analysis/profile/rollup.h"
#include "collector/ledger/identity.h"

namespace heapledger::analysis {
namespace {

void add_coverage_of_sites(ProcessProfile& process) {
  Coverage& coverage = process.coverage;
  for (const Site& site : process.sites) {
    const Doubt doubt = site.counted_doubt();
    if (doubt == Doubt::kLateRise) {
      coverage.late_rise_bytes += site.growth.gained_bytes;
      coverage.late_rise_missing_us =
          std::max(coverage.late_rise_missing_us, site.growth.missing_us);
    }
    if (doubt == Doubt::kFewSamples) coverage.few_samples_bytes += site.growth.gained_bytes;
    if (doubt == Doubt::kMayReplaceOlder) coverage.replacing_bytes += site.growth.gained_bytes;
    if (!site.is_cut_off || (site.unsuppressed().blocks == 0 && !site.counts_as_growing()))
      continue;
    ++coverage.cut_stacks;
    if (site.scope == kUnknownScope) ++coverage.ownerless_stacks;
  }
  coverage.missable_bytes_per_second = sum_over_heaps(
      process.heaps, [](const HeapTotal& heap) { return heap.growth.missable_bytes_per_second; });
}

// As holds_more orders them, and then by ID. Sites are large, so each is moved only once.
void sort_sites(std::vector<Site>& sites) {
  std::vector<std::pair<std::array<uint64_t, 4>, size_t>> order;  // With where each comes from.
  order.reserve(sites.size());
  for (const Site& site : sites) {
    order.push_back(
        {{~site.outstanding.bytes, ~site.outstanding.blocks, ~site.allocated.bytes, site.id},
         order.size()});
  }
  std::ranges::sort(order);
  for (size_t start = 0; start < sites.size(); ++start) {
    const Site displaced = sites[start];
    size_t place = start;
    while (order[place].second != start) {
      sites[place] = sites[order[place].second];
      place = std::exchange(order[place].second, size_t{place});
    }
    sites[place] = displaced;
    order[place].second = place;
  }
}

const ledger::Mark* find_mark(const ledger::Process& process, const MomentChoice& choice) {
  const ledger::Mark* found = nullptr;
  for (const ledger::Mark& mark : process.marks) {
    if (mark.name != choice.mark) continue;
    found = &mark;
    if (choice.kind == MomentChoice::Kind::kFirstMark) break;
  }
  return found;
}

}  // namespace

absl::Status check_mark(std::string_view flag, const MomentChoice& choice,
                        const ledger::Ledger& ledger) {
  if (choice.mark.empty()) return absl::OkStatus();
  std::set<std::string> names;
  for (const ledger::Process& process : ledger.processes) {
    for (const ledger::Mark& mark : process.marks) names.insert(mark.name);
  }
  if (names.contains(choice.mark)) return absl::OkStatus();
  return absl::InvalidArgumentError(printable(
      cat(flag, ": no mark is called \"", choice.mark, "\"; the run has ",
          names.empty() ? "none" : first_few(std::vector(names.begin(), names.end()), 8))));
}

Profile::Profile(const ledger::Ledger& ledger, Names names, const ScopeRules& rules,
                 const ProfileOptions& options)
    : ledger_(ledger),
      at_(options.at),
      scopes_(rules),
      frames_(stacks_in(ledger), std::move(names), scopes_),
      processes_(ledger.processes.size()),
      baseline_(options.baseline ? std::span(*options.baseline)
                                 : std::span<const BaselineEntry>()) {
  const std::vector<Standing> standings = find_roots();
  name_services();
  find_time_of_mark();
  Suppressor suppressor(options.suppressions, frames_);
  for (size_t index = 0; index < processes_.size(); ++index) {
    const ledger::Process& record = ledger.processes[index];
    ProcessProfile& process = processes_[index];
    process.frames = &frames_;
    process.index = index;
    process.is_alone = processes_.size() == 1;
    process.coverage = coverage_of(record, standings[index]);
    add_heaps(process, heaps_);
    process.moment = choose_moment(process);

    SiteTable& table = tables_.emplace_back(options.passing);
    table.add(table.news_of_final_record(record), frames_, index, suppressor);
    table.read(process, History::kWith);
    suppressor.suppress_orphans(process);
    judge_growth(process);
    suppressor.count_uses(process);
    if (options.baseline) baseline_.apply(process);
    sort_sites(process.sites);
    add_totals(process, History::kWith);
    add_coverage_of_sites(process);
  }
  uses_ = suppressor.uses();
}

std::vector<Standing> Profile::find_roots() {
  const std::vector<ledger::Process>& processes = ledger_.processes;
  std::vector<Standing> standings(processes.size());
  absl::flat_hash_map<std::pair<std::string, uint32_t>, size_t> latest;  // By place and pid.
  absl::flat_hash_map<uint64_t, size_t> by_stream;
  std::vector<size_t> roots;
  for (const ledger::Process& process : processes) {
    const size_t index = roots.size();
    size_t root = index;
    // Within one run, a child that enters a container is still its parent's.
    const std::string place =
        ledger_.is_of_several_files ? process.origin.host + " " + container_name(process) : "";
    const auto same_pid = latest.find({place, process.pid});
    if (same_pid != latest.end() && processes[same_pid->second].ending == wire::Ending::kExec) {
      standings[same_pid->second].has_next_image = true;
      root = roots[same_pid->second];
    } else if (process.forked_from != 0 && by_stream.contains(process.forked_from)) {
      root = roots[by_stream[process.forked_from]];  // Its parent may have ended first.
    } else if (latest.contains({place, process.parent_pid})) {
      root = roots[latest[{place, process.parent_pid}]];
    }
    roots.push_back(root);
    processes_[index].record = &process;
    processes_[index].root = &processes[root];
    standings[index].is_program = process.pid == processes[root].pid;
    latest[{place, process.pid}] = by_stream[process.stream] = index;
  }
  return standings;
}

// The programs of one run work together, unless the user has named them.
void Profile::name_services() {
  std::set<std::string> names;
  for (const ledger::Process& process : ledger_.processes)
    names.insert(ledger_.is_of_several_files ? service_name(process) : process.origin.service);
  for (ProcessProfile& process : processes_)
    process.service = names.size() > 1 ? service_name(*process.record) : "";
}

// The processes that lack the mark are taken at its time in the first that has it.
void Profile::find_time_of_mark() {
  for (const ProcessProfile& process : processes_) {
    const ledger::Mark* mark = at_.mark.empty() ? nullptr : find_mark(*process.record, at_);
    if (mark == nullptr) continue;
    at_.time_us = start_us_of(process) + mark->time_us;
    return;
  }
}

std::optional<size_t> Profile::choose_moment(const ProcessProfile& process) const {
  const std::vector<ledger::Moment>& moments = process.record->moments;
  if (at_.kind == MomentChoice::Kind::kEnd || moments.empty()) return std::nullopt;
  if (at_.kind == MomentChoice::Kind::kPeak) {
    const ledger::Heap* highest = nullptr;  // Of the devices that have such a heap.
    for (const HeapTotal& total : process.heaps) {
      if (total.heap->is_chosen_by(at_.heap) &&
          (highest == nullptr || total.record->peak.bytes > highest->peak.bytes))
        highest = total.record;
    }
    return highest == nullptr ? kNoMoment : moment_of_peak(*highest);
  }
  if (const ledger::Mark* mark = at_.mark.empty() ? nullptr : find_mark(*process.record, at_))
    return mark->moment;
  const ledger::Process& root = *process.root;
  const uint64_t start = start_us_of(process);
  if (at_.time_us < start) return kNoMoment;
  const auto after =
      std::ranges::upper_bound(moments, at_.time_us - start, {}, &ledger::Moment::time_us);
  // A time after the whole run means its end; but a child or an image that had ended held nothing.
  const bool is_part =
      process.record->pid != root.pid || process.record->ending == wire::Ending::kExec;
  if (after == moments.begin() || (after == moments.end() && is_part)) return kNoMoment;
  return after - moments.begin() - 1;
}

}  // namespace heapledger::analysis
