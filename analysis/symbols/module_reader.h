#pragma once

#include <cstdint>

#include "analysis/binary/binary.h"
#include "analysis/rules/scope_rules.h"
#include "analysis/symbols/names.h"

namespace heapledger::analysis {

struct ModuleRequest {
  const ledger::Module* module = nullptr;
  std::vector<uint64_t> offsets;  // Sorted, each once.
  bool wants_lines = false;
};

// Adds to `names` what `binary` says about the offsets. What `names` knows better, it keeps.
void read_module(const ModuleRequest& request, const Binary& binary, const ScopeRules& rules,
                 const SearchPath& search, ModuleNames& names);

}  // namespace heapledger::analysis
