// What changed between two runs.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diff/site_matcher.h"
#include "analysis/profile/assurance.h"
#include "analysis/profile/summary.h"

namespace heapledger::analysis {

enum class Change : uint8_t { kNew, kGrew, kShrank, kGone, kSame };

std::string_view change_name(Change change);

// How much work each run did, and what follows from that.
struct Work {
  BySide<double> units = {1, 1};
  bool is_given = false;
  // The runs are a short and a long one of the same binaries, so what the long one holds beyond
  // the short one is the cost of its further iterations.
  bool shows_slope = false;

  // The change from one run to the other: in bytes, bytes per unit or bytes per iteration.
  [[nodiscard]] double difference(uint64_t old_bytes, uint64_t new_bytes) const;
};

struct SiteChange {
  SiteGroup sums;
  Change change = Change::kSame;  // Of what is outstanding.
  Change growth = Change::kSame;  // kGrew if it grows much faster.
  double bytes = 0;               // These two are Work::difference of what gates count.
  double lost_bytes = 0;
  // The new run loses more than the old one is known to, but the old one was not scanned here.
  double maybe_lost_bytes = 0;

  // The run whose stack is shown.
  [[nodiscard]] Side side() const {
    return sums[kNew].held_bytes >= sums[kOld].held_bytes && sums[kNew].site != nullptr ? kNew
                                                                                        : kOld;
  }
  [[nodiscard]] const SiteSum& shown() const { return sums[side()]; }
  [[nodiscard]] const Heap& heap() const { return *shown().site->heap; }
  // What is outstanding; or where growth changed, the most that was.
  [[nodiscard]] uint64_t size_in(Side run) const {
    return growth == Change::kSame ? sums[run].outstanding.bytes : sums[run].peak_bytes;
  }
};

struct ScopeChange {
  std::string name;
  const Heap* heap = nullptr;
  BySide<Total> rows;
  // These are Work::difference of what is outstanding, of what gates count of that, and of what is
  // lost. Here and for a site, a difference within the sampling error counts as 0.
  double bytes = 0;
  double counted_bytes = 0;
  double lost_bytes = 0;
  // The changes in Total::peak and Total::footprint; 0 unless like runs would not differ so much.
  double peak_bytes = 0;
  double footprint_bytes = 0;
};

struct FindingChange {
  Change change = Change::kSame;
  Side side = kNew;  // Whose finding `group` is.
  FindingGroup group;
};

struct ModuleVersion {
  std::string path;
  std::string build_id;  // Hexadecimal. This and the version may be empty.
  std::string version;
  bool is_embedded = false;
  uint64_t file_bytes = 0;
};

struct ModuleChange {
  std::string name;
  BySide<std::optional<ModuleVersion>> versions;
};

// The profiles must outlive it.
struct Diff {
  Diff(const Profile& old_run, const Profile& new_run, const std::optional<BySide<double>>& units);

  [[nodiscard]] const Profile& profile_of(const SiteChange& site) const {
    return *profiles[site.side()];
  }
  [[nodiscard]] const std::string& scope_of(const SiteChange& site) const {
    return profile_of(site).scope_name(site.shown().site->scope);
  }
  [[nodiscard]] const Assurance& assurance(Side side, Question question) const {
    return assurances[side][static_cast<size_t>(question)];
  }
  [[nodiscard]] bool has_scan(Side side) const {
    return assurance(side, Question::kLeaks).checked != 0;
  }
  [[nodiscard]] bool compares_losses() const { return has_scan(kOld) && has_scan(kNew); }
  [[nodiscard]] bool has_estimates() const { return sample_bytes != BySide<uint64_t>{}; }
  [[nodiscard]] Stack stack_of(const SiteChange& site) const {
    return site.shown().process->stack(site.shown().site->where.stack);
  }

  BySide<const Profile*> profiles;
  BySide<Summary> summaries;
  BySide<std::vector<Assurance>> assurances;  // By Question.
  Work work;
  BySide<uint64_t> sample_bytes{};  // The coarsest of each run; 0 if it is exact.
  BySide<std::set<Heap>> sampled_heaps;
  bool shares_samples = false;
  bool is_interval = false;         // Both are the same processes, at two moments.
  std::vector<ScopeChange> scopes;  // These two from the largest change.
  std::vector<SiteChange> sites;
  std::vector<FindingChange> findings;
  std::vector<ModuleChange> modules;  // Only those that differ.
};

}  // namespace heapledger::analysis
