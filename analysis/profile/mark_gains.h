// Between which of the program's marks a site gained what it kept: which test, or which request.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/process_profile.h"

namespace heapledger::analysis {

// By the name of the mark that starts a stretch. Only bytes that were still there at the last mark
// count, and at most `most_bytes` of them.
class MarkGains {
 public:
  struct Gain {
    std::string_view mark;
    uint64_t bytes = 0;
  };

  void add(const ProcessProfile& process, const Site& site, uint64_t most_bytes);

  [[nodiscard]] std::vector<Gain> from_largest() const;

 private:
  std::map<std::string_view, uint64_t> bytes_;
};

// `gained during "test a" (12 B) and 3 others`; empty if nothing was.
std::string gained_during_phrase(const MarkGains& gains);

}  // namespace heapledger::analysis
