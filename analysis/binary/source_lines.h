// Files, lines and inlined calls, from DWARF.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analysis/binary/binary.h"

namespace heapledger::analysis {

struct SourceLine {
  std::string symbol;  // Mangled where DWARF has that form; may be empty.
  std::string file;
  uint32_t line = 0;
};

// For each of the sorted `addresses`, the calls that were inlined there from the innermost, and
// then the function that holds them. Empty where DWARF says nothing. Reads only the compilation
// units that hold one of the addresses, each once.
std::vector<std::vector<SourceLine>> read_source_lines(ElfFile& file,
                                                       std::span<const uint64_t> addresses,
                                                       const SearchPath& search);

}  // namespace heapledger::analysis
