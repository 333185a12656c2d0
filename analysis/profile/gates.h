// The conditions that make a command fail in CI.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/assurance.h"
#include "analysis/profile/summary.h"
#include "analysis/profile/test_blame.h"

namespace heapledger::analysis {

struct Budget {
  std::string scope;
  uint64_t bytes = 0;
  std::string heap{};  // Empty for the standard heaps together.

  [[nodiscard]] bool covers(const Heap& other) const {
    return heap.empty() ? other.is_standard() : other.is_called(heap);
  }
};

struct Gates {
  bool leak = false;
  bool growth = false;
  bool finding = false;
  std::vector<Budget> budgets{};
  // The bytes that may be lost, or gained over the run. Without one, even an empty block fails.
  std::optional<uint64_t> leak_floor{};
  std::optional<uint64_t> growth_floor{};

  [[nodiscard]] bool empty() const { return !leak && !growth && !finding && budgets.empty(); }
};

// What a gate measured, before anyone has asked whether the run could have shown more.
struct Measurement {
  bool is_within_limit = true;
  std::string message;
};

// `excess` says that `bytes` were lost or gained, which passes only within a floor.
Measurement against_floor(double bytes, std::optional<uint64_t> floor, const std::string& excess);

// There is no way to make one that passes without an assurance.
struct GateResult {
  GateResult(Question asked, const Measurement& measured, const Assurance& assurance);
  GateResult(const Budget& limit, const Measurement& measured, const Assurance& assurance);

  Question question;
  std::string name;  // "leak", or "budget SCOPE@HEAP=BYTES"
  Budget budget;     // If it is one.
  bool checked;      // If not, it has failed for that reason alone.
  bool passed;
  std::string message;
  std::vector<BlamedTest> tests;  // Behind a failure.
};

// Also has an obstacle if the samples suggest a rise above the floor, but are too few to judge it.
Assurance growth_assurance(const Profile& profile, std::optional<uint64_t> floor);

std::vector<GateResult> check_gates(const Gates& gates, const Profile& profile,
                                    const Summary& summary);

bool all_passed(std::span<const GateResult> results);

}  // namespace heapledger::analysis
