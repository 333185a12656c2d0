// The figures of one process at one moment: its sites, their totals and its findings.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/coverage.h"
#include "analysis/profile/frames.h"
#include "analysis/profile/heaps.h"
#include "analysis/profile/ownership.h"
#include "analysis/profile/resident.h"
#include "analysis/profile/trend.h"
#include "analysis/rules/suppressions.h"
#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

using wire::Amount;

// Position i in an array of classes is bit i in the sets of suppressions.h.
inline constexpr std::array<std::string_view, 4> kClassNames = {
    "definitely_lost", "indirectly_lost", "possibly_lost", "still_reachable"};
inline constexpr uint8_t kSurelyLost = kDefinite | kIndirect;

struct Usage {
  Amount allocated;
  Amount outstanding;             // At the chosen moment.
  std::array<Amount, 4> classes;  // At the scan.
  Amount suppressed;              // Part of `outstanding`.
  // Only large blocks and mappings are measured, and only at the end.
  uint64_t measured_bytes = 0;    // Part of `outstanding`.
  uint64_t resident_bytes = 0;    // Part of that.
  double allocated_variance = 0;  // Of the bytes; 0 if they are exact.
  double outstanding_variance = 0;

  Usage& operator+=(const Usage& other);
  [[nodiscard]] Amount in_classes(uint8_t set) const;
  // The share of outstanding_variance that falls on a part of what is outstanding.
  [[nodiscard]] double variance_in(const Amount& part) const;
  // Nothing if most of what is outstanding was not measured.
  [[nodiscard]] std::optional<uint64_t> resident() const {
    return measured_bytes >= outstanding.bytes - measured_bytes ? std::optional(resident_bytes)
                                                                : std::nullopt;
  }
  [[nodiscard]] Amount unsuppressed() const {
    return {outstanding.bytes - suppressed.bytes, outstanding.blocks - suppressed.blocks};
  }
};

// For each class, the first rule that suppresses it at a site; or null.
using RulesByClass = std::array<const Suppression*, kClassNames.size()>;

// The scope of a site or finding of a running process, until its names have been read.
inline constexpr ScopeId kUnreadScope = UINT32_MAX;

// The groups in which sites are judged, from the narrowest.
enum class Grouping : uint8_t { kSite, kCause, kScope, kHeap };

// Whether a baseline covers a site's growth, where it has said anything about the site.
enum class KnownGrowth : uint8_t { kByRules, kYes, kNo };

struct Site : Usage {
  uint64_t id = 0;
  uint64_t cause = 0;    // Equal within a scope if the same line of the user's code led to them.
  uint64_t purpose = 0;  // The same, by the operator and, if there is one, that line.
  wire::Site where;      // Of the recorded sites with this ID, the one that holds the most.
  uint32_t fullest = 0;  // The number of that same one.
  const Heap* heap = nullptr;
  uint32_t number = 0;        // Of the first of those. Unlike the ID, it is known before any name.
  bool inferred = false;      // Whether the scope was.
  bool grows_within = false;  // Its bytes do not grow, but ever more of their pages are in use.
  bool is_cut_off = false;
  bool is_in_import = false;
  bool is_interpreters = false;  // These two by its scope, or the system's caller.
  bool is_test_runners = false;
  bool is_package_object = false;  // A Python object that a package made as it was imported.
  uint8_t suppressed_classes = 0;
  KnownGrowth known_growth = KnownGrowth::kByRules;
  Grouping judged_by = Grouping::kSite;  // Otherwise its growth is its share of that group's.
  ScopeId scope = kUnreadScope;
  ScopeId library = kUnreadScope;  // See library_of.
  const Chain* chain = nullptr;
  const PoolRule* pool = nullptr;  // If the blocks are the chunks of one.
  const RulesByClass* rules = nullptr;
  const RulesByClass* callers_rules = nullptr;  // Those of a system site that its caller gets.
  const Suppression* suppression = nullptr;     // The first that had anything to suppress.
  Growth growth;
  std::span<const ledger::Sample> timeline;

  // Whether an option that names that scope means this site.
  [[nodiscard]] bool answers_to(std::optional<ScopeId> named) const {
    return named == scope || (named == library && library != kSystemScope);
  }

  // Whether it is nobody's fault if its blocks are lost. Many an extension forgets a few references
  // as it sets itself up, which it does once.
  [[nodiscard]] bool may_lose() const { return scope == kSystemScope || is_package_object; }

  // These say what gates count: nothing that is suppressed or the system's.
  [[nodiscard]] Amount counted(uint8_t set) const {
    return may_lose() ? Amount() : in_classes(set & ~suppressed_classes);
  }
  [[nodiscard]] bool growth_counts() const {
    if (known_growth != KnownGrowth::kByRules) return known_growth == KnownGrowth::kNo;
    const uint8_t live_classes = in_classes(kSurelyLost).blocks != 0 ? kDefinite : kReachable;
    return scope != kSystemScope && (suppressed_classes & live_classes) == 0;
  }
  [[nodiscard]] bool counts_as_growing() const {
    return growth.trend == Trend::kGrowing && growth_counts();
  }
  [[nodiscard]] Doubt counted_doubt() const {
    return growth_counts() ? growth.doubt : Doubt::kNone;
  }
};

// A row of a rollup: the sum of some sites of one heap.
struct Total : Usage {
  const Heap* heap = nullptr;
  const Site* site = nullptr;  // The first of them, and its scope.
  ScopeId scope = kUnknownScope;
  bool inferred = false;     // Whether the scope of any was.
  std::string_view service;  // Of a row of a summary that keeps them apart.
  size_t site_count = 0;
  Amount inclusive;  // Of a scope: what is outstanding at all sites that have it in their chain.
  Amount peak;       // The most that they held at one moment, in any one process.
  double peak_variance = 0;
  uint64_t footprint = 0;  // The bytes that they held at least for half of that process's run.

  // What gates count.
  Amount lost;
  Amount possibly_lost;
  uint64_t unscanned_bytes = 0;
  uint64_t bytes_per_second = 0;
  uint64_t gained_bytes = 0;       // By the sites that grow.
  uint64_t doubtful_bytes = 0;     // By those that rise without being judged.
  bool has_unknown_trend = false;  // At a site that holds something.

  // These two only within one process. It grows exactly if one of its sites does, counted or not.
  Growth growth;
  std::vector<ledger::Sample> timeline;

  // Adds all but those two.
  Total& operator+=(const Total& other);
};

struct HeapTotal : Total {
  const ledger::Heap* record = nullptr;
};

struct Finding {
  const ledger::Finding* record = nullptr;  // Of those with this kind and site, the most telling.
  uint64_t count = 0;
  uint64_t site = 0;  // The block's site, or without a block the ID of the offending stack.
  ScopeId scope = kUnknownScope;
  const Suppression* suppression = nullptr;
};

std::string_view finding_name(wire::FindingKind kind);

constexpr bool is_bad_free(const wire::Finding& facts) {
  return facts.kind >= wire::FindingKind::kDoubleFree &&
         facts.kind <= wire::FindingKind::kMismatchedFree;
}

// Whether `facts` come nearer to the instruction than `known` do.
constexpr bool says_more(const wire::Finding& facts, const wire::Finding& known) {
  return (facts.accessed_stack != 0 && known.accessed_stack == 0) ||
         (ledger::names_the_access(facts) && !ledger::names_the_access(known));
}

// Before a process started or after it ended, or the peak of a heap that it lacks.
inline constexpr size_t kNoMoment = SIZE_MAX;

struct ProcessProfile {
  const ledger::Process* record = nullptr;
  // The first of its ancestors that was recorded: the one that the user started.
  const ledger::Process* root = nullptr;
  const FrameTable* frames = nullptr;
  size_t index = 0;      // In the ledger, and in `frames`.
  bool is_alone = true;  // No other process is shown with it.
  std::string service;   // Empty unless those of other services are.
  Coverage coverage;
  std::optional<size_t> moment;  // Which `outstanding` is taken from, unless that is the end.
  std::vector<HeapTotal> heaps;  // As they were declared.
  std::vector<Total> scopes;     // From the most bytes outstanding.
  std::vector<Total> pools;      // The chunks of each Site::pool.
  std::vector<Site> sites;
  std::vector<Finding> findings;
  std::vector<PartGrowth> growing_parts;
  // What each site of the record has become: a Site with this ID and number.
  struct Identity {
    uint64_t id = 0;
    uint32_t number = 0;
  };
  std::vector<Identity> recorded_sites;
  std::vector<ledger::Sample> samples;  // Of the sites' timelines.
  // Of the sites that were recorded as several.
  std::vector<std::unique_ptr<std::vector<ledger::Sample>>> joined_timelines;

  // Its service or else its program, and that with "(pid 7)".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string label() const;
  [[nodiscard]] const HeapTotal& main_heap() const { return heaps.front(); }
  [[nodiscard]] const Scopes& scope_table() const { return frames->scopes(); }
  // Replaces the content of `stack`.
  void expand(uint32_t node, Stack& stack) const { frames->expand(index, node, stack); }
  [[nodiscard]] Stack stack(uint32_t node) const { return frames->stack(index, node); }
  // Whether the classes add up to what is outstanding in `heap`.
  [[nodiscard]] bool is_classified(const Heap& heap) const {
    return record->scan && !moment && heap.can_be_scanned;
  }
  // What the site holds that a scan might have found lost, had there been one.
  [[nodiscard]] uint64_t unscanned_bytes(const Site& site) const {
    const bool is_judged = record->scan || coverage.scan == Gap::kReplaced;
    return is_judged || !site.heap->can_be_scanned || site.scope == kSystemScope
               ? 0
               : site.unsuppressed().bytes;
  }
};

// Since the run began.
uint64_t start_us_of(const ProcessProfile& process);

// The order of sites and scopes.
bool holds_more(const Usage& left, const Usage& right);

size_t moment_of_peak(const ledger::Heap& heap);

// What the timeline shows at a moment.
ledger::Sample sample_at(std::span<const ledger::Sample> timeline, size_t moment);

}  // namespace heapledger::analysis
