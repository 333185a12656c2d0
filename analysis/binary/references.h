// What machine code refers to, found without disassembling it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/binary/elf_file.h"

namespace heapledger::analysis {

struct Reference {
  uint64_t from = 0;
  uint64_t to = 0;
};

// The instructions in `code` that call, jump to or take an address within `targets`, in address
// order. Other bytes can look like such an instruction, so callers accept only a target that is
// exactly the start of a function or of a string.
std::vector<Reference> find_references(const ElfFile& file, AddressRange code,
                                       AddressRange targets);

// The range that covers all of the file's code, or all of its constants.
AddressRange code_range(const ElfFile& file);
AddressRange constants_range(const ElfFile& file);

// The readable strings that the code refers to, each once.
std::vector<std::string_view> referenced_strings(const ElfFile& file, AddressRange code);

bool is_text_byte(char byte);

}  // namespace heapledger::analysis
