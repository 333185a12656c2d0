#include "analysis/doctor/program.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "analysis/base/text.h"
#include "analysis/doctor/needed_libraries.h"
#include "analysis/rules/scope_rules.h"
#include "collector/os/elf_facts.h"
#include "collector/supervisor/program_file.h"

namespace heapledger::doctor {
namespace {

using analysis::cat;
using analysis::ElfFile;
using analysis::first_few;

constexpr size_t kNamesShown = 5;

struct Part {
  std::string name;
  analysis::Binary binary;
  bool is_system = false;

  [[nodiscard]] bool exports(std::string_view function) const { return has(function, SHT_DYNSYM); }
  [[nodiscard]] bool defines(std::string_view function) const {
    return exports(function) || has(function, SHT_SYMTAB);
  }

 private:
  [[nodiscard]] bool has(std::string_view function, uint32_t table_type) const {
    const analysis::SymbolTable table = binary.code->symbols(table_type);
    return std::ranges::any_of(table.entries(), [&](const Elf64_Sym& entry) {
      return analysis::SymbolTable::defines_function(entry) && table.read(entry).name == function;
    });
  }
};

// The executable comes first.
using Parts = std::vector<Part>;

void add_part(const std::string& path, const analysis::SearchPath& search, Parts& parts) {
  const std::unique_ptr<ElfFile> file = ElfFile::open(path);
  if (file == nullptr) return;
  Part part = {std::string(analysis::base_name(path)),
               open_binary(module_of(path, *file), {}, search),
               analysis::ScopeRules::builtin().is_system_module(file->soname(), path)};
  if (part.binary.code != nullptr) parts.push_back(std::move(part));
}

// Like a static program it names no loader, but it needs other libraries.
bool is_library(const std::string& path) {
  const std::unique_ptr<ElfFile> file = ElfFile::open(path);
  return file != nullptr && file->section(".interp") == nullptr &&
         !file->dynamic_text(DT_NEEDED).empty();
}

std::optional<std::string> why_it_cannot_start(const std::string& path, const std::string& binary) {
  if (eaccess(path.c_str(), X_OK) != 0) return "it is not executable";
  const os::Descriptor file = os::open_regular_file(binary);
  const std::optional<os::ElfFacts> elf = file ? os::read_elf_facts(file.get()) : std::nullopt;
  const bool lacks_loader =
      elf && !elf->interpreter.empty() && access(elf->interpreter.c_str(), F_OK) != 0;
  if (lacks_loader || access(binary.c_str(), F_OK) != 0) {
    return supervisor::explain_exec_error(path, ENOENT);
  }
  if (file && !elf && !supervisor::is_text_file(binary)) return "it is no ELF file and no script";
  return std::nullopt;
}

// For `#!/usr/bin/env NAME`, it is NAME that matters.
std::string program_behind_env(const std::string& script, const std::string& env) {
  const std::string start = os::read_start(script, 256);
  std::istringstream words(start.substr(0, start.find('\n')));
  std::string word;
  while (words >> word && !word.ends_with("/env")) {
  }
  while (words >> word) {
    if (word.starts_with('-') || word.find('=') != std::string::npos) continue;
    const std::optional<std::string> found = supervisor::find_program(word);
    return found && !supervisor::find_obstacle(*found) && ElfFile::open(*found) ? *found : env;
  }
  return env;
}

void check_allocator(const Parts& parts, Checks& checks) {
  for (const Part& part : parts) {
    if (!part.defines("__sanitizer_get_current_allocated_bytes")) continue;
    checks.push_back({Grade::kProblem, cat(part.name,
                                           " holds a sanitizer, which cannot share the heap with "
                                           "heapledger. Record a build without -fsanitize.")});
    return;
  }
  const auto owner =
      std::ranges::find_if(parts, [](const Part& part) { return part.exports("malloc"); });
  if (owner == parts.begin()) {
    checks.push_back(
        {Grade::kWarning,
         "The executable defines malloc itself, so its blocks will not be seen, unless "
         "it passes the calls on to libc. What it maps will be in the mmap heap."});
  } else if (owner != parts.end()) {
    checks.push_back({Grade::kOk, owner->is_system
                                      ? "It uses glibc's malloc."
                                      : cat("It brings its own allocator, ", owner->name,
                                            ", from which the recorded blocks will come.")});
  }
}

void check_other_heaps(const Parts& parts, Checks& checks) {
  if (parts.front().binary.code->section(".go.buildinfo") != nullptr) {
    checks.push_back(
        {Grade::kWarning, "It is a Go program: only what its C code allocates will be recorded."});
  }
  if (std::ranges::any_of(parts,
                          [](const Part& part) { return part.exports("_Py_DecRefShared"); })) {
    checks.push_back({Grade::kWarning,
                      "This Python is free-threaded: stacks will have no Python frames, and small "
                      "objects will not be recorded."});
  }
}

void check_names(const Parts& parts, Checks& checks) {
  std::vector<std::string> with_lines;
  std::vector<std::string> without_lines;
  std::vector<std::string> stripped;
  std::vector<std::string> without_unwind_data;
  for (const Part& part : parts) {
    if (part.is_system) continue;
    const analysis::Binary& binary = part.binary;
    (binary.file_with_dwarf() != nullptr ? with_lines
     : binary.symbol_tables().size() > 1 ? without_lines
                                         : stripped)
        .push_back(part.name);
    // Some libraries are all data.
    if (binary.code->section(".text") != nullptr &&
        binary.code->section(".eh_frame_hdr") == nullptr &&
        binary.code->section(".debug_frame") == nullptr) {
      without_unwind_data.push_back(part.name);
    }
  }
  const auto report = [&](Grade grade, std::string_view lead, const std::vector<std::string>& names,
                          std::string_view consequence) {
    if (names.empty()) return;
    checks.push_back({grade, cat(lead, first_few(names, kNamesShown), ". ", consequence)});
  };
  report(Grade::kOk, "With debug information: ", with_lines, "Frames will have files and lines.");
  report(Grade::kWarning, "Without debug information: ", without_lines,
         "Frames will have names but no lines; -g adds them.");
  report(Grade::kWarning, "Stripped: ", stripped,
         "Only exported functions will have names, unless --debug-dir finds debug files. The "
         "library that owns a block is named all the same.");
  report(Grade::kWarning, "Without unwind tables: ", without_unwind_data, "Stacks may end there.");
}

}  // namespace

Checks check_program(const std::string& path, const analysis::SearchPath& search) {
  std::string binary = supervisor::running_binary(path);
  std::optional<std::string> obstacle = supervisor::find_obstacle(path);
  if (is_library(path)) obstacle = "it is a library; name the program that loads it";
  if (!obstacle) obstacle = why_it_cannot_start(path, binary);
  if (obstacle) return {{Grade::kProblem, cat("Nothing can be recorded: ", *obstacle, ".")}};
  if (eaccess(binary.c_str(), R_OK) != 0) {
    return {{Grade::kWarning, binary + " cannot be read, so its frames will have no names."}};
  }

  Checks checks;
  if (supervisor::is_text_file(binary)) binary = "/bin/sh";
  if (binary != path && binary.ends_with("/env")) binary = program_behind_env(path, binary);
  if (binary != path) {
    checks.push_back({Grade::kOk, cat("It is a script for ", binary,
                                      ", which the rest is about. "
                                      "The programs that it starts are recorded too.")});
  }
  const NeededLibraries libraries = find_needed_libraries(binary);
  if (!libraries.missing.empty()) {
    checks.push_back({Grade::kProblem, cat("It cannot start here without ",
                                           first_few(libraries.missing, kNamesShown), ".")});
  } else if (!libraries.complaint.empty()) {
    checks.push_back({Grade::kProblem, "It cannot start here: " + libraries.complaint});
  }
  Parts parts;
  add_part(binary, search, parts);
  if (parts.empty()) return {{Grade::kProblem, binary + " is a damaged ELF file."}};
  for (const std::string& library : libraries.found) add_part(library, search, parts);
  check_allocator(parts, checks);
  check_other_heaps(parts, checks);
  check_names(parts, checks);
  return checks;
}

}  // namespace heapledger::doctor
