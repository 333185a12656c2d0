// A profile boiled down for a person: totals over all processes, and sites grouped by cause.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/profile/mark_gains.h"
#include "analysis/profile/profile.h"

namespace heapledger::analysis {

// How much of a profile to list.
struct View {
  std::vector<std::string> scopes;  // Only sites that these own; empty for all.
  std::string heap;                 // Only sites in this one; empty for all.
  std::optional<size_t> top;
  bool all_sites = false;
  std::optional<size_t> max_sites;  // These two are for JSON.
  bool shares_frames = false;

  [[nodiscard]] bool is_narrowed() const { return !scopes.empty() || !heap.empty(); }
  [[nodiscard]] bool shows(const Heap& other) const {
    return heap.empty() || other.is_called(heap);
  }
  // How many entries a list has at most, if it has `usual` without any option.
  [[nodiscard]] size_t limit(size_t usual) const {
    return top.value_or(all_sites ? SIZE_MAX : is_narrowed() ? 10 : usual);
  }
};

// Whether a view lists a site.
class SiteFilter {
 public:
  SiteFilter(const Profile& profile, const View& view);

  bool operator()(const Site& site) const {
    const bool by_library = site.answers_to(site.library) && scopes_[site.library];
    return (scopes_[site.scope] || by_library) && view_.shows(*site.heap);
  }

 private:
  const View& view_;
  std::vector<bool> scopes_;  // By ScopeId.
};

// In order of urgency. kFreed is for sites that hold nothing, which only View::all_sites lists.
enum class Concern : uint8_t { kGrowing, kLost, kPossiblyLost, kKept, kFreed };

// The sites of one scope that the same line of the user's code led to, in any process.
struct Cause : Total {
  Concern concern = Concern::kKept;
  Amount amount;  // What the concern is about; if it is growing, the most that it held.
  Amount indirectly_lost;
  MarkGains gains;
  size_t process_count = 0;
  bool is_start_up = false;                 // The loader called it, before main.
  const ProcessProfile* process = nullptr;  // That of `site`, which here holds the most.
};

// The same finding in any number of processes.
struct FindingGroup {
  const ProcessProfile* process = nullptr;  // The one that knows most about it.
  const Finding* finding = nullptr;
  uint64_t count = 0;
  size_t process_count = 0;
};

// A part of resident memory that grows, in the process where it does so fastest.
struct GrowingPart : PartGrowth {
  const ProcessProfile* process = nullptr;
};

struct Shortage {
  const ProcessProfile* process = nullptr;
  const wire::Shortage* record = nullptr;
  const Heap* heap = nullptr;
};

struct Summary {
  std::vector<GrowingPart> growing_parts;  // From the fastest.
  std::vector<Total> heaps;                // The standard ones first.
  std::vector<Total> scopes;               // From the most bytes outstanding.
  std::vector<Total> pools;
  std::vector<Cause> causes;           // By concern, then from the largest.
  std::vector<FindingGroup> findings;  // Without the suppressed ones.
  std::vector<Shortage> shortages;     // From the latest.
};

// Whether a pool within the row's heap shows half as much or more. Its blocks then say more than
// what are probably its chunks.
bool is_told_by_pool(const Summary& summary, const Total& row, auto&& figure_of) {
  return std::ranges::any_of(summary.heaps, [&](const Total& pool) {
    return pool.heap->within == row.heap->name && figure_of(pool) > figure_of(row) / 2;
  });
}

Summary summarize(const Profile& profile, const View& view);

// "hwloc", "hwloc (inferred)"
std::string owner_label(const Scopes& scopes, ScopeId scope, bool inferred);
// The same, or "TBB (mmap heap)".
std::string owner_label(const Scopes& scopes, ScopeId scope, const Heap* heap, bool inferred);

// Of a row of Summary::scopes: "TBB (mmap heap)", or "search: app".
std::string row_label(const Scopes& scopes, const Total& row);

// "set X=1"; may be empty.
std::string pool_switch(const PoolRule& pool);

// "main (main.c:12)"
std::string frame_label(const Frame& frame);

}  // namespace heapledger::analysis
