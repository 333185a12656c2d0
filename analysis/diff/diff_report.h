// A diff as it is reported: its verdict, its gates, and the formats in which it can be written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/base/output.h"
#include "analysis/diff/diff.h"
#include "analysis/profile/gates.h"
#include "analysis/profile/verdict.h"
#include "analysis/report/page.h"

namespace heapledger::analysis {

// In order of urgency.
enum class Shift : uint8_t {
  kStartsGrowing,
  kGrowsFaster,
  kLosesMore,
  kHoldsMore,
  kStopsGrowing,
  kGrowsSlower,
  kLosesLess,
  kHoldsLess
};

constexpr bool is_about_growth(Shift shift) {
  return shift == Shift::kStartsGrowing || shift == Shift::kGrowsFaster ||
         shift == Shift::kStopsGrowing || shift == Shift::kGrowsSlower;
}

// The sites of one scope that changed the same way, and that the same function of the user's led
// to.
struct ChangedCause {
  Shift shift = Shift::kHoldsMore;
  SiteGroup sums;
  double bytes = 0;  // The change in what `shift` is about; for growth, in the rate.
  size_t group_count = 0;
  const SiteChange* largest = nullptr;
};

struct DiffReport {
  DiffReport(const Diff& source, const View& chosen_view, const Gates& chosen_gates);

  [[nodiscard]] bool is_listed(const SiteChange& site) const;
  [[nodiscard]] bool is_listed(const ScopeChange& scope) const;
  // "+376 B", "-12.5 B per iteration"
  [[nodiscard]] std::string signed_bytes(double bytes) const;

  const Diff& diff;
  const View& view;
  std::vector<ChangedCause> causes;  // By shift, then from the largest.
  Verdict verdict;
  std::vector<GateResult> gates;
};

// The change in a scope's peak, or else in its footprint, unless what it holds at the end or its
// growth already says as much.
double unexplained_peak(const DiffReport& report, const ScopeChange& scope);
double unexplained_footprint(const DiffReport& report, const ScopeChange& scope);

// They apply only to what is new or grew.
std::vector<GateResult> check_gates(const Gates& gates, const DiffReport& report);

void write_text(const DiffReport& report, Page& page);
void write_json(const DiffReport& report, Output& out);
void write_junit(const DiffReport& report, Output& out);
void write_markdown(const DiffReport& report, Output& out);

// "2.8.0", or the start of the build ID.
std::string version_label(const ModuleChange& module, Side side);

}  // namespace heapledger::analysis
