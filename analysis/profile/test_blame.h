// Which tests are behind what a gate counts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/profile/summary.h"

namespace heapledger::analysis {

struct BlamedTest {
  struct Part {
    const ProcessProfile* process = nullptr;
    const Site* site = nullptr;  // One of these two.
    const Finding* finding = nullptr;
    uint64_t amount = 0;
  };

  std::string name;
  uint64_t amount = 0;  // Bytes lost or gained, or findings.
  std::vector<Part> parts{};
};

// From the largest, like their parts. A test is known by pytest's marks, by its function on the
// stack, or by the process that ctest started for it.
std::vector<BlamedTest> blame_tests(const Profile& profile, Question question);

}  // namespace heapledger::analysis
