// What `heapledger doctor` finds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace heapledger::doctor {

enum class Grade : uint8_t {
  kOk,
  kWarning,  // Recording works, but something will be missing or slow.
  kProblem,  // Recording will not work.
};

struct Check {
  Grade grade = Grade::kOk;
  std::string text;  // Whole sentences.
};

using Checks = std::vector<Check>;

}  // namespace heapledger::doctor
