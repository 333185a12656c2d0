// What scripts/fuzz feeds to libFuzzer, and the unit tests replay a little of. A target aborts if
// it finds a fault.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace heapledger::fuzz {

struct Target {
  std::string_view name;
  bool (*run)(std::string_view input);  // Whether the input was accepted.
  std::vector<std::string> (*seeds)();
};

extern const std::array<Target, 3> targets;

}  // namespace heapledger::fuzz
