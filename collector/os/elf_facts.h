#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace heapledger::os {

struct ElfFacts {
  bool is_64_bit = false;
  uint16_t machine = 0;
  std::string interpreter;  // Empty in a static program and in most libraries.
  std::string build_id;     // Raw bytes; may be empty.
};

// Nothing unless `fd` is an ELF file. Leaves the file's offset alone.
std::optional<ElfFacts> read_elf_facts(int fd);

}  // namespace heapledger::os
