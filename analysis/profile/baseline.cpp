#include "analysis/profile/baseline.h"

#include <algorithm>
#include <array>

#include "analysis/base/function_name.h"
#include "analysis/base/text.h"

// As in a diff, equal names match first. Looser ones then bring together what is left, but only if
// the amounts are alike, so that a fix cannot hide a new leak.
namespace heapledger::analysis {

// What one cause amounts to in a process.
struct BaselineJudge::Load {
  const KnownCause* cause = nullptr;
  uint64_t amount = 0;
  std::vector<Site*> sites;
  std::vector<Finding*> findings;
  std::vector<PartGrowth*> parts;
};

namespace {

std::string lasting_name(const Frame& frame) {
  if (frame.function->name == "<module>") return baseline_field(base_name(frame.file));
  return baseline_field(frame.is_python() ? frame.function->name
                                          : versionless_name(frame.function->name));
}

// False if the user's code is not on the stack. Their own bytes are named by their own two frames.
bool name_calls(const Stack& stack, KnownCause& cause) {
  const Frame* callee = nullptr;
  for (const Frame* frame : stack) {
    // Who happens to load a library first says nothing about it.
    if (frame->role == FrameRole::kLoader || frame->function->is_import) {
      if (callee == nullptr) continue;
      cause.entry = callee->scope == kAppScope ? lasting_name(*callee) : "(loading)";
      return true;
    }
    if (!frame->is_listed()) continue;
    if (callee != nullptr && (frame->scope == kAppScope || callee->scope == kAppScope)) {
      cause.entry = lasting_name(*callee);
      if (frame->scope == kAppScope) cause.caller = lasting_name(*frame);
      return true;
    }
    callee = frame;
  }
  if (callee == nullptr || callee->scope != kAppScope) return false;
  cause.entry = lasting_name(*callee);
  return true;
}

KnownCause name_cause(std::string_view kind, const ProcessProfile& process, ScopeId scope,
                      const Heap& heap, const wire::Site& where) {
  KnownCause cause = {
      std::string(kind),
      baseline_field(cat(process.scope_table()[scope].name, heap.is_main() ? "" : "@" + heap.name)),
      "", ""};
  if (!name_calls(process.stack(where.stack), cause))
    name_calls(process.stack(where.thread_origin), cause);
  return cause;
}

// Otherwise it grows by what it loses, and that is the better measure.
bool grows_by_itself(const Site& site) {
  return site.growth.gained_bytes > 2 * site.in_classes(kSurelyLost).bytes;
}

bool is_users(std::string_view owner) { return owner == "app" || owner.starts_with("app@"); }

bool are_alike(std::string_view kind, uint64_t found, uint64_t recorded) {
  return found <= with_tolerance(kind, recorded) &&
         (kind == kGrowsKind || recorded <= with_tolerance(kind, found));
}

using Likeness = bool (*)(const KnownCause&, uint64_t, const BaselineEntry&);
constexpr std::array<Likeness, 4> kLikenesses = {
    [](const KnownCause& cause, uint64_t, const BaselineEntry& entry) {
      return cause == entry.cause;
    },
    // Another test was the first to call it; or the library has renamed or hidden its function.
    [](const KnownCause& cause, uint64_t amount, const BaselineEntry& entry) {
      return cause.owner == entry.cause.owner && are_alike(cause.kind, amount, entry.amount) &&
             (cause.entry == entry.cause.entry ||
              (cause.caller == entry.cause.caller && !is_users(cause.owner)));
    },
    // A library has been linked into another.
    [](const KnownCause& cause, uint64_t amount, const BaselineEntry& entry) {
      return cause.entry == entry.cause.entry && cause.caller == entry.cause.caller &&
             !cause.entry.empty() && format_bytes(amount) == format_bytes(entry.amount);
    },
    // Both ends of a library's cause have changed; or one of the user's has been inlined.
    [](const KnownCause& cause, uint64_t amount, const BaselineEntry& entry) {
      return cause.owner == entry.cause.owner && !cause.is_finding() &&
             (!is_users(cause.owner) || cause.entry == entry.cause.caller ||
              cause.caller == entry.cause.entry) &&
             format_bytes(amount) == format_bytes(entry.amount);
    }};

}  // namespace

BaselineJudge::BaselineJudge(std::span<const BaselineEntry> entries) {
  for (const BaselineEntry& entry : entries) uses_.push_back({&entry});
}

uint64_t BaselineJudge::allowed_of_excess(std::string_view kind) const {
  const auto found = allowed_of_excess_.find(kind);
  return found == allowed_of_excess_.end() ? 0 : found->second;
}

void BaselineJudge::apply(ProcessProfile& process) {
  std::map<KnownCause, Load> by_cause;
  const auto load_of = [&](const KnownCause& cause, uint64_t amount) -> Load& {
    auto& [key, load] = *by_cause.try_emplace(cause).first;
    load.cause = &key;
    load.amount += amount;
    return load;
  };
  for (Site& site : process.sites) {
    if (const Amount lost = site.counted(kSurelyLost); lost.blocks != 0) {
      load_of(name_cause(kLostKind, process, site.scope, *site.heap, site.where), lost.bytes)
          .sites.push_back(&site);
    }
    if (!site.growth_counts() || !grows_by_itself(site)) continue;
    const wire::Site where = site.judged_by >= Grouping::kScope ? wire::Site() : site.where;
    load_of(name_cause(kGrowsKind, process, site.scope, *site.heap, where),
            site.growth.gained_bytes)
        .sites.push_back(&site);
  }
  for (PartGrowth& part : process.growing_parts) {
    if (!part.is_counted) continue;
    load_of(
        {std::string(kGrowsKind), "(resident memory)", std::string(words_for(part.part).key), ""},
        part.growth.gained_bytes)
        .parts.push_back(&part);
  }
  for (Finding& finding : process.findings) {
    const wire::Finding& facts = finding.record->facts;
    if (finding.suppression != nullptr || facts.kind >= wire::FindingKind::kCrash) continue;
    const wire::Site where =
        is_bad_free(facts) ? wire::Site{facts.accessed_stack} : facts.allocated;
    load_of(name_cause(finding_name(facts.kind), process, finding.scope, *process.main_heap().heap,
                       where),
            finding.count)
        .findings.push_back(&finding);
  }

  std::map<std::string_view, Loads> by_kind;
  for (auto& [cause, load] : by_cause) {
    amounts_[cause] = std::max(amounts_[cause], load.amount);
    by_kind[cause.kind].push_back(&load);
  }
  for (auto& [kind, loads] : by_kind) {
    std::vector<BaselineUse*> free_entries;
    for (BaselineUse& use : uses_) {
      if (use.entry->cause.kind == kind) free_entries.push_back(&use);
    }
    match_in_order(loads, free_entries);
    match_sums(loads, free_entries);
  }
}

void BaselineJudge::match_in_order(Loads& loads, std::vector<BaselineUse*>& free_entries) {
  for (const Likeness is_like : kLikenesses) {
    std::erase_if(loads, [&](Load* load) {
      const auto found = std::ranges::find_if(free_entries, [&](const BaselineUse* use) {
        return is_like(*load->cause, load->amount, *use->entry);
      });
      if (found == free_entries.end()) return false;
      settle({load}, {found, 1});
      free_entries.erase(found);
      return true;
    });
  }
}

// An upgrade may split or join a library's causes, and growth shows now at a site and now in a
// group.
void BaselineJudge::match_sums(Loads& loads, std::vector<BaselineUse*>& free_entries) {
  std::map<std::string_view, Loads> by_owner;
  for (Load* load : loads) by_owner[load->cause->owner].push_back(load);
  for (const auto& [owner, rest] : by_owner) {
    const KnownCause& first = *rest.front()->cause;
    std::vector<BaselineUse*> entries;
    uint64_t found = 0;
    uint64_t recorded = 0;
    bool has_group = false;
    for (const Load* load : rest) {
      found += load->amount;
      has_group |= load->cause->entry.empty();
    }
    for (BaselineUse* use : free_entries) {
      if (use->entry->cause.owner != owner) continue;
      entries.push_back(use);
      recorded += use->entry->amount;
      has_group |= use->entry->cause.entry.empty();
    }
    const bool may_have_moved =
        first.kind == kGrowsKind
            ? has_group
            : !first.is_finding() && !is_users(owner) && rest.size() != entries.size();
    if (!entries.empty() && may_have_moved && are_alike(first.kind, found, recorded))
      settle(rest, entries);
  }
}

void BaselineJudge::settle(const Loads& loads, std::span<BaselineUse* const> entries) {
  const std::string& kind = loads.front()->cause->kind;
  uint64_t found = 0;
  uint64_t recorded = 0;
  for (const Load* load : loads) found += load->amount;
  for (BaselineUse* use : entries) {
    recorded += use->entry->amount;
    use->is_used = true;
  }
  if (found > with_tolerance(kind, recorded)) {
    entries.front()->excess = std::max(entries.front()->excess, found);
    allowed_of_excess_[kind] += recorded;
    return;
  }
  const Suppression* rule = &entries.front()->entry->rule;
  for (const Load* load : loads) {
    for (Finding* finding : load->findings) finding->suppression = rule;
    for (PartGrowth* part : load->parts) part->is_counted = false;
    for (Site* site : load->sites) {
      site->suppression = rule;
      if (kind == kGrowsKind || !grows_by_itself(*site)) site->known_growth = KnownGrowth::kYes;
      if (kind == kGrowsKind) continue;
      if (site->known_growth == KnownGrowth::kByRules && site->growth_counts())
        site->known_growth = KnownGrowth::kNo;
      site->suppressed += site->counted(kSurelyLost);
      site->suppressed_classes |= kSurelyLost;
    }
  }
}

}  // namespace heapledger::analysis
