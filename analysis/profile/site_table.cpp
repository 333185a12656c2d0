#include "analysis/profile/site_table.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"
#include "analysis/profile/timeline_sum.h"
#include "collector/ledger/stack.h"

namespace heapledger::analysis {
namespace {

// The stack by which a finding is known: its block's, or else the offending one.
uint32_t stack_of(const wire::Finding& facts) {
  return facts.has_block ? facts.allocated.stack : facts.accessed_stack;
}

// By the line of the user's code; without one, by the owner's call.
uint64_t cause_of(const Stack& stack, const Owner& owner, const Frame* user) {
  if (owner.scope == kSystemScope || stack.empty()) return 0;
  // A line may compile to several calls.
  if (user != nullptr && user->line != 0) return stable_hash(user->file, user->line);
  const Frame& frame = user != nullptr ? *user : *stack[owner.frame];
  return wire::mix_id(frame.function->identity, wire::mix_id(frame.module->identity, frame.offset));
}

uint64_t purpose_of(const Stack& stack, const Owner& owner, uint64_t users_line) {
  if (stack.empty()) return 0;
  const Frame& frame = *stack[operator_position(stack, owner)];
  return wire::mix_id(wire::mix_id(frame.function->identity, frame.address->function_start),
                      users_line);
}

Usage usage_of(const ledger::Site& site, const ProcessProfile& process) {
  const ledger::Sample then = process.moment
                                  ? sample_at(site.timeline.unpacked(), *process.moment)
                                  : ledger::Sample{0, site.outstanding_error, site.outstanding};
  Usage usage;
  usage.allocated = site.allocated;
  usage.allocated_variance = variance_of(site.allocated_error);
  usage.outstanding = then.outstanding;
  usage.outstanding_variance = variance_of(then.error);
  if (site.resident_bytes && !process.moment) {
    usage.measured_bytes = usage.outstanding.bytes;
    usage.resident_bytes = std::min(*site.resident_bytes, usage.measured_bytes);
  }
  return usage;
}

}  // namespace

std::vector<uint32_t> SiteNews::stacks() const {
  std::vector<uint32_t> nodes;
  for (const NewSite& site : sites)
    nodes.insert(nodes.end(), {site.where.stack, site.where.thread_origin});
  for (const wire::Finding& facts : findings)
    nodes.insert(nodes.end(), {stack_of(facts), facts.accessed_stack});
  return nodes;
}

SiteNews SiteTable::news_of(const ledger::Process& record) const {
  SiteNews news;
  news.first_site = sites_.size();
  news.first_finding = findings_.size();
  for (const ledger::Site& site : std::span(record.sites).subspan(news.first_site))
    news.sites.push_back({site.where});
  for (const ledger::Finding& finding : std::span(record.findings).subspan(news.first_finding))
    news.findings.push_back(finding.facts);
  for (const ledger::Heap& heap : record.heaps) news.heap_names.push_back(heap.name);
  return news;
}

SiteNews SiteTable::news_of_final_record(const ledger::Process& record) const {
  SiteNews news = news_of(record);
  for (size_t index = 0; index < news.sites.size(); ++index) {
    const ledger::Site& site = record.sites[news.first_site + index];
    news.sites[index].may_hold = site.outstanding.blocks != 0 || !site.timeline.empty();
  }
  return news;
}

void SiteTable::add(const SiteNews& news, const FrameTable& frames, size_t process,
                    Suppressor& suppressor) {
  const ledger::Stacks& stacks = frames.stacks(process);
  const ledger::SiteIds ids(stacks);
  const size_t first_new = sites_.size();
  absl::flat_hash_map<uint32_t, const Frame*> thread_creators;  // The user's, by origin.
  absl::flat_hash_map<std::pair<const Traits*, uint32_t>, uint32_t> joined;  // By heap too.
  Stack stack;
  Traits traits;
  const Traits* stored = nullptr;
  // Doubling would waste too much in a collector with many processes.
  if (const size_t count = news.first_site + news.sites.size(); count > sites_.capacity())
    sites_.reserve(std::max(count, sites_.size() + sites_.size() / 8));
  while (sites_.size() < news.first_site + news.sites.size()) {
    const auto& [where, may_hold] = news.sites[sites_.size() - news.first_site];
    frames.expand(process, where.stack, stack);
    traits.is_cut_off =
        stack.size() >= stacks.max_frames && ledger::is_cut_off(stacks, where.stack);
    const Owner owner = traits.is_cut_off ? owner_of_cut_stack(stack) : owner_of_bytes(stack);
    find_chain(stack, owner, traits.chain);
    traits.inferred = owner.inferred;
    traits.library = where.heap <= wire::kMmapHeap ? library_of(stack, owner) : owner.scope;
    const Import import = may_hold ? import_of(stack) : Import::kNone;
    traits.is_in_import = import != Import::kNone;
    traits.is_package_object =
        import == Import::kOfPackage && (news.heap_names[where.heap] == wire::kPymallocHeap ||
                                         frames.scopes()[stack[0]->scope].name == kInterpreter);
    const Scope& answerable = frames.scopes()[caller_of_system(traits.chain)];
    traits.is_interpreters = answerable.name == kInterpreter;
    traits.is_test_runners = answerable.role == ScopeRole::kTestRunner;
    traits.pool = pool_of(stack, owner, news.heap_names[where.heap], frames.scopes().rules());
    traits.rules = may_hold ? suppressor.for_site(stack, where.entry, {owner.scope, traits.library})
                            : RulesByClass();
    traits.callers_rules =
        may_hold && owner.scope == kSystemScope
            ? suppressor.for_site(stack, where.entry, {caller_of_system(traits.chain)})
            : RulesByClass();
    if (stored == nullptr || *stored != traits) stored = &*traits_.insert(traits).first;
    if (!may_hold && passing_ == Passing::kJoined) {
      const uint32_t number = sites_.size();
      const uint32_t first = joined.try_emplace({stored, where.heap}, number).first->second;
      sites_.push_back({.id = number, .traits = stored, .heap = where.heap, .first = first});
      continue;
    }
    const Frame* user = user_frame(stack);
    if (user == nullptr) {
      const auto [creator, is_new] = thread_creators.try_emplace(where.thread_origin);
      if (is_new) creator->second = user_frame(frames.stack(process, where.thread_origin));
      user = creator->second;
    }
    const uint64_t cause = cause_of(stack, owner, user);
    sites_.push_back({ids.of(where.stack, news.heap_names[where.heap]), cause,
                      purpose_of(stack, owner, user != nullptr ? cause : 0), stored, where.heap});
  }
  find_twins(first_new);

  while (findings_.size() < news.first_finding + news.findings.size()) {
    const wire::Finding& facts = news.findings[findings_.size() - news.first_finding];
    FindingFacts& known = findings_.emplace_back();
    known.site = ids.of(stack_of(facts), news.heap_names[facts.allocated.heap]);
    frames.expand(process, stack_of(facts), stack);
    known.scope = (facts.has_block ? owner_of_bytes(stack) : owner_of_code(stack)).scope;
    if (!is_bad_free(facts)) continue;
    frames.expand(process, facts.accessed_stack, stack);
    known.suppression = suppressor.for_bad_free(stack, facts.released_by, known.scope);
  }
}

// The index covers only the new sites, so that none has to be kept.
void SiteTable::find_twins(size_t first_new) {
  if (first_new == sites_.size()) return;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> firsts;
  firsts.reserve(std::ranges::count(std::span(sites_).subspan(first_new), 0U, &SiteFacts::first));
  const auto key = [&](uint32_t number) {
    return std::pair(sites_[number].id, sites_[number].heap);
  };
  for (uint32_t number = first_new; number < sites_.size(); ++number) {
    if (sites_[number].first == 0)
      sites_[number].first = firsts.try_emplace(key(number), number).first->second;
  }
  for (uint32_t number = 1; number < first_new; ++number) {
    const auto found = firsts.find(key(number));
    if (found != firsts.end()) sites_[found->second].first = sites_[number].first;
  }
  // The first of the new twins may have got an older one just now.
  for (uint32_t number = first_new; number < sites_.size(); ++number)
    sites_[number].first = sites_[sites_[number].first].first;
}

void SiteTable::read(ProcessProfile& process, History history) const {
  read_sites(process, history);
  read_findings(process);
}

void SiteTable::read_sites(ProcessProfile& process, History history) const {
  static const Traits unread_traits = {{kUnreadScope}};
  const std::vector<ledger::Site>& records = process.record->sites;
  std::vector<Site>& sites = process.sites;
  sites.reserve(records.size());
  process.recorded_sites.resize(records.size());
  for (uint32_t number = 1; number < records.size(); ++number) {
    process.recorded_sites[number] = {0, number};
    if (number < sites_.size())
      process.recorded_sites[number] = {sites_[number].id, sites_[number].first};
  }
  constexpr uint32_t kNowhere = UINT32_MAX;
  std::vector<uint32_t> positions(records.size(), kNowhere);  // By the number of the first twin.
  absl::flat_hash_map<uint32_t, TimelineSum> joined;
  std::span<const wire::Classes> classes = process.record->classes;
  if (history == History::kWith) {
    size_t most_samples = 0;
    for (const ledger::Site& recorded : records) most_samples += recorded.timeline.most_samples();
    process.samples.reserve(most_samples);  // So that they never move.
  }
  for (uint32_t number = 1; number < records.size(); ++number) {
    const ledger::Site& recorded = records[number];
    if (recorded.allocated.blocks == 0 && recorded.outstanding.blocks == 0) continue;
    const SiteFacts facts = number < sites_.size()
                                ? sites_[number]
                                : SiteFacts{.traits = &unread_traits, .first = number};
    uint32_t& position = positions[facts.first];
    const bool is_new = position == kNowhere;
    if (is_new) position = sites.size();
    Site& site = is_new ? sites.emplace_back() : sites[position];
    Usage usage = usage_of(recorded, process);
    while (!classes.empty() && classes[0].site < number) classes = classes.subspan(1);
    if (!classes.empty() && classes[0].site == number) {
      usage.classes = {classes[0].definitely_lost, classes[0].indirectly_lost,
                       classes[0].possibly_lost, classes[0].still_reachable};
    }
    // One that never held anything was not matched against the rules.
    const bool is_first_to_hold =
        site.outstanding.blocks == 0 && site.timeline.empty() && !recorded.timeline.empty();
    const bool has_held = recorded.outstanding.blocks != 0 || !recorded.timeline.empty();
    if (is_new || is_first_to_hold || (has_held && holds_more(usage, site))) {
      site.id = facts.id;
      site.number = facts.first;
      site.cause = facts.cause;
      site.purpose = facts.purpose;
      site.where = recorded.where;
      site.fullest = number;
      site.heap = process.heaps[recorded.where.heap - 1].heap;
      site.inferred = facts.traits->inferred;
      site.is_cut_off = facts.traits->is_cut_off;
      site.is_in_import = facts.traits->is_in_import;
      site.is_package_object = facts.traits->is_package_object;
      site.is_interpreters = facts.traits->is_interpreters;
      site.is_test_runners = facts.traits->is_test_runners;
      site.scope = facts.traits->chain.front();
      site.library = facts.traits->library;
      site.chain = &facts.traits->chain;
      site.pool = facts.traits->pool;
      site.rules = &facts.traits->rules;
      site.callers_rules = &facts.traits->callers_rules;
    }
    site += usage;
    if (history == History::kWithout || recorded.timeline.empty()) continue;
    if (site.timeline.empty()) {
      const size_t first = process.samples.size();
      recorded.timeline.append_to(process.samples);
      site.timeline = std::span(process.samples).subspan(first);
      continue;
    }
    const auto [sum, is_first] = joined.try_emplace(position);
    if (is_first) sum->second.add(site.timeline);
    sum->second.add(recorded.timeline.unpacked());
  }
  for (const auto& [position, sum] : joined) {
    sites[position].timeline = *process.joined_timelines.emplace_back(
        std::make_unique<std::vector<ledger::Sample>>(sum.samples()));
  }
  for (Site& site : sites) apply_rules(process, site);
}

void SiteTable::read_findings(ProcessProfile& process) const {
  const std::vector<ledger::Finding>& records = process.record->findings;
  absl::flat_hash_map<std::pair<wire::FindingKind, uint64_t>, size_t> positions;
  for (size_t index = 0; index < records.size(); ++index) {
    const wire::Finding& facts = records[index].facts;
    const FindingFacts known = index < findings_.size() ? findings_[index] : FindingFacts();
    const auto [position, is_new] =
        positions.try_emplace({facts.kind, known.site}, process.findings.size());
    Finding& finding =
        is_new ? process.findings.emplace_back() : process.findings[position->second];
    if (is_new || says_more(facts, finding.record->facts)) {
      finding = {&records[index], finding.count, known.site, known.scope, known.suppression};
    }
    finding.count += facts.count;
  }
}

void add_heaps(ProcessProfile& process, std::set<Heap>& heaps) {
  for (uint32_t number = 1; number < process.record->heaps.size(); ++number) {
    HeapTotal& total = process.heaps.emplace_back();
    total.heap = &*heaps.insert(Heap::of(*process.record, number)).first;
    total.record = &process.record->heaps[number];
  }
}

}  // namespace heapledger::analysis
