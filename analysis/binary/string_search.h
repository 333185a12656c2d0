#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/binary/elf_file.h"

namespace heapledger::analysis {

struct FoundString {
  uint64_t address = 0;
  std::string_view text;
  size_t pattern = 0;
};

// The strings among the file's constants that match one of `patterns`, in address order. It takes
// one pass, which is the faster the longer the patterns' literal parts are.
std::vector<FoundString> find_strings(const ElfFile& file,
                                      std::span<const std::string_view> patterns);

}  // namespace heapledger::analysis
