#include "analysis/live/live_process.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/profile/group_growth.h"
#include "analysis/profile/rollup.h"
#include "collector/ledger/stack.h"

namespace heapledger::analysis {
namespace {

// Makes every location that the stacks do not use generated code, which needs no name.
void keep_locations_of(std::span<const uint32_t> nodes, ledger::Stacks& stacks) {
  std::vector<bool> is_used(stacks.locations.size());
  for (const uint32_t node : nodes) {
    for (const uint32_t location : ledger::Stack(stacks, node)) is_used[location] = true;
  }
  for (size_t location = 0; location < is_used.size(); ++location) {
    if (!is_used[location]) stacks.locations[location] = {};
  }
}

}  // namespace

// The growth that was last judged, which is too slow to do for every look.
class Trends {
 public:
  [[nodiscard]] bool are_stale(Figures wanted) const {
    const auto now = os::Clock::now();
    return now >= stale_at_ && (wanted != Figures::kOlderTrends || now >= too_old_at_);
  }
  void expire() { stale_at_ = {}; }

  void remember(const ProcessProfile& process, os::Clock::time_point start) {
    *this = {};
    for (const Site& site : process.sites) {
      if (site.growth.trend == Trend::kGrowing || site.growth.doubt != Doubt::kNone)
        sites_[site.number] = site.growth;
      if (site.scope != site.chain->front()) charged_.insert(site.number);
    }
    for (const Total& row : process.scopes) scopes_[{row.scope, row.heap}] = row.growth;
    for (const Total& row : process.heaps) heaps_[row.heap] = row.growth;
    parts_ = process.growing_parts;
    // The event loop waits meanwhile.
    stale_at_ = start + std::chrono::milliseconds(500) + 50 * (os::Clock::now() - start);
    const std::chrono::microseconds age(watched_us(process.record->moments));
    too_old_at_ = start + std::min<std::chrono::microseconds>(age / 10, std::chrono::minutes(1));
  }

  // In place of judge_growth and add_totals.
  void recall(ProcessProfile& process) const {
    const auto look_up = [](const auto& known, const auto& key, Growth& growth) {
      if (const auto found = known.find(key); found != known.end()) growth = found->second;
    };
    for (Site& site : process.sites) {
      look_up(sites_, site.number, site.growth);
      if (charged_.contains(site.number)) charge_to_caller(process, site);
    }
    process.growing_parts = parts_;
    enforce_ceilings(process);
    add_totals(process, History::kWithout);
    for (Total& row : process.scopes) look_up(scopes_, std::pair(row.scope, row.heap), row.growth);
    for (Total& row : process.heaps) look_up(heaps_, row.heap, row.growth);
  }

 private:
  std::map<uint32_t, Growth> sites_;
  std::set<uint32_t> charged_;  // To the system's caller.
  std::map<std::pair<ScopeId, const Heap*>, Growth> scopes_;
  std::map<const Heap*, Growth> heaps_;
  std::vector<PartGrowth> parts_;
  os::Deadline stale_at_;
  os::Deadline too_old_at_;
};

struct LiveProcess::Memory {
  Memory(NameCache& cache, std::span<const Suppression> rules)
      : names(cache), suppressions(rules), scopes(cache.rules()) {}

  NameCache& names;
  const std::span<const Suppression> suppressions;
  std::mutex mutex;  // For the rest. It is taken before the process's own.
  Scopes scopes;
  std::set<Heap> heaps;
  SiteTable table;
  Trends trends;
  os::Deadline rest_until;
  std::shared_ptr<CountedSoFar> counted;
};

bool LiveProcess::is_caught_up() const {
  const std::lock_guard lock(memory_->mutex);
  return session_->with_state([&](const SessionState& state) {
    return memory_->table.knows_all_of(state.decoder.process());
  });
}

bool LiveProcess::needs_rest() const {
  const std::lock_guard lock(memory_->mutex);
  return os::Clock::now() < memory_->rest_until;
}

void LiveProcess::catch_up() const {
  const auto start = os::Clock::now();
  std::unique_lock lock(memory_->mutex);
  const SiteNews news = session_->with_state(
      [&](const SessionState& state) { return memory_->table.news_of(state.decoder.process()); });
  lock.unlock();
  if (news.empty()) return;
  with_frames(news.stacks(), [&](const FrameTable& frames) {
    Suppressor suppressor(memory_->suppressions, frames);
    memory_->table.add(news, frames, 0, suppressor);
    memory_->trends.expire();
    const auto now = os::Clock::now();
    memory_->rest_until = now + 4 * (now - start);
  });
}

void LiveProcess::with_profile(Figures figures,
                               const std::function<void(const LiveView&)>& look) const {
  const std::lock_guard lock(memory_->mutex);
  session_->with_state([&](SessionState& state) {
    const auto start = os::Clock::now();
    const bool judges = figures != Figures::kAmounts && memory_->trends.are_stale(figures);
    const bool needs_history = judges || figures == Figures::kTrendsAndTimelines;
    ProcessProfile process;
    process.record = needs_history ? &state.decoder.settled_process() : &state.decoder.process();
    add_heaps(process, memory_->heaps);
    memory_->table.read(process, needs_history ? History::kWith : History::kWithout);
    if (judges) {
      judge_growth(process);
      enforce_ceilings(process);
      add_totals(process, History::kWith);
      memory_->trends.remember(process, start);
    } else if (figures == Figures::kAmounts) {
      enforce_ceilings(process);
      add_totals(process, History::kWithout);
    } else {
      memory_->trends.recall(process);
    }
    look({process, memory_->scopes, state, memory_->counted});
  });
}

void LiveProcess::with_frames(std::span<const uint32_t> stacks,
                              const std::function<void(const FrameTable&)>& look) const {
  ledger::Stacks copy = session_->with_state(
      [](const SessionState& state) -> ledger::Stacks { return state.decoder.process(); });
  keep_locations_of(stacks, copy);
  Names names = memory_->names.names_for(*session_, copy);
  const std::lock_guard lock(memory_->mutex);
  look(FrameTable({&copy}, std::move(names), memory_->scopes));
}

std::vector<LiveProcess> LiveProcesses::connected() {
  // The roster is read under the lock, so that no entry is made after take_departed.
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& item) { return item.second.process.expired(); });
  std::vector<LiveProcess> all;
  for (const std::shared_ptr<session::Session>& process : roster_.processes()) {
    Entry& entry = entries_[process->serial()];
    if (!entry.memory)
      entry = {process, std::make_shared<LiveProcess::Memory>(names_, suppressions_)};
    all.emplace_back(process, entry.memory);
  }
  return all;
}

LiveProcess LiveProcesses::take_departed(session::Session& process) {
  const std::lock_guard lock(mutex_);
  auto entry = entries_.extract(process.serial());
  return {
      {std::shared_ptr<void>(), &process},
      entry ? entry.mapped().memory : std::make_shared<LiveProcess::Memory>(names_, suppressions_)};
}

}  // namespace heapledger::analysis
