#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "collector/ledger/ledger.h"

namespace heapledger::ledger {

struct ExcerptParts {
  bool timelines = false;
  size_t findings = 0;  // How many of the first.
};

// A copy of the process with only those sites, in that order, and only the stacks that they use. It
// has no scan.
Process excerpt(const Process& process, std::span<const uint32_t> sites, ExcerptParts parts);

}  // namespace heapledger::ledger
