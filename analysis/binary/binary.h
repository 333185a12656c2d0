// Finding a module's file and its debug information.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analysis/binary/debuginfod.h"
#include "analysis/binary/elf_file.h"
#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

struct SearchPath {
  std::string sysroot;  // A copy of the recorded machine's root, tried before this machine's.
  std::vector<std::string> debug_dirs;
  // Asked only about a build whose code is in none of those places. May be empty.
  std::function<os::Descriptor(std::string_view build_id, BuildPart)> fetch = fetch_from_debuginfod;
};

// The files that describe one module. Each is null if it was not found.
struct Binary {
  std::unique_ptr<ElfFile> code;
  std::unique_ptr<ElfFile> debug;       // A separate debug file.
  std::unique_ptr<ElfFile> mini_debug;  // The symbols that .gnu_debugdata holds.
  bool found_other_build = false;

  [[nodiscard]] std::vector<SymbolTable> symbol_tables() const;
  [[nodiscard]] ElfFile* file_with_dwarf() const;
};

// Uses only files that are the recorded build. `kept` is tried before any path.
Binary open_binary(const ledger::Module& module, os::Descriptor kept, const SearchPath& search);

// The module that a process would announce for this file.
ledger::Module module_of(const std::string& path, const ElfFile& file);

// The name of the module's file that has the most version numbers. The loader opens a link.
std::string fullest_path(const ledger::Module& module, const ElfFile& code);

// The debug file of that build ID, from a .build-id folder.
std::unique_ptr<ElfFile> open_by_build_id(std::string_view build_id, const SearchPath& search);

}  // namespace heapledger::analysis
