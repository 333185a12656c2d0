// Recognising the libraries that were linked statically into a file.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/binary/binary.h"
#include "analysis/binary/function_table.h"
#include "analysis/rules/scope_rules.h"
#include "analysis/symbols/names.h"

namespace heapledger::analysis {

// A library to look for, and where.
struct Suspect {
  const ScopeRule* scope = nullptr;
  bool by_symbols = false;
  bool by_strings = false;
};

struct EmbeddedLibrary {
  const ScopeRule* scope = nullptr;
  std::string marker;  // One that the file holds, if any.
  std::string version;
  size_t symbol_count = 0;               // C functions with one of its names.
  std::map<size_t, Evidence> functions;  // By index in the FunctionTable.
};

// Those of `suspects` that `binary.code` holds.
std::vector<EmbeddedLibrary> find_embedded_libraries(const Binary& binary,
                                                     const FunctionTable& functions,
                                                     std::span<const Suspect> suspects);

}  // namespace heapledger::analysis
