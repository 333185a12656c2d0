// The conditions that make a command fail in CI.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/summary.h"

namespace heapledger::analysis {

struct Budget {
  std::string scope;
  uint64_t bytes = 0;
};

struct Gates {
  bool leak = false;
  bool growth = false;
  bool finding = false;
  std::vector<Budget> budgets;

  [[nodiscard]] bool empty() const { return !leak && !growth && !finding && budgets.empty(); }
};

enum class GateKind : uint8_t { kFinding, kGrowth, kLeak, kBudget };

struct GateResult {
  GateResult(GateKind gate, bool has_passed, std::string reason);
  GateResult(const Budget& budget, bool has_passed, std::string reason);

  GateKind kind;
  std::string name;   // "leak", or "budget SCOPE=BYTES"
  std::string scope;  // Of a budget.
  bool passed;
  std::string message;
};

// A gate for which the ledger holds no evidence either way fails.
std::vector<GateResult> check_gates(const Gates& gates, const Profile& profile,
                                    const Summary& summary);

bool all_passed(std::span<const GateResult> results);

// Fails those of `results` that the profile cannot answer.
void fail_unchecked(const Profile& profile, std::span<GateResult> results);

}  // namespace heapledger::analysis
