#include "analysis/report/binary_survey.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/base/function_name.h"
#include "analysis/base/text.h"
#include "analysis/symbols/embedded_libraries.h"

namespace heapledger::analysis {
namespace {

// The addresses of the C++ functions that each scope's symbol rules match.
std::map<const ScopeRule*, std::set<uint64_t>> match_cxx_symbols(const Binary& binary,
                                                                 const ScopeRules& rules) {
  std::map<const ScopeRule*, std::set<uint64_t>> matches;
  for (const SymbolTable& table : binary.symbol_tables()) {
    for (const Elf64_Sym& entry : table.entries()) {
      const std::string_view symbol = table.read(entry).name;
      if (!SymbolTable::defines_function(entry) || !symbol.starts_with("_Z")) continue;
      const ScopeRule* rule = rules.find(&ScopeRule::symbols, short_name(demangle(symbol)));
      if (rule != nullptr) matches[rule].insert(entry.st_value);
    }
  }
  return matches;
}

std::string own_scope(const std::string& path, const ElfFile& file, const ScopeRules& rules) {
  if (rules.is_system_module(file.soname(), path)) return "system, by a module rule";
  if (const ScopeRule* rule = rules.find_module(file.soname(), path))
    return rule->name + ", by a module rule";
  const bool is_executable = file.header().e_type == ET_EXEC ||
                             (file.section(".interp") != nullptr && file.soname().empty());
  return is_executable
             ? "app, as an executable"
             : library_name(file.soname(), path) + ", named after the file since no rule matches";
}

void write_library(const EmbeddedLibrary& library, size_t cxx_symbols,
                   const FunctionTable& functions, Page& page) {
  page.heading({cat(library.scope->name, library.version.empty() ? "" : " ", library.version),
                Style::kBold});
  if (!library.marker.empty()) {
    const std::string_view marker =
        std::string_view(library.marker).substr(library.marker.find_first_not_of('\n'));
    page.line(
        {cat("  marker         \"", truncated(marker.substr(0, marker.find('\n')), 78), "\"")});
  }
  if (const size_t count = library.symbol_count + cxx_symbols; count != 0) {
    page.line({cat("  symbols        ", counted(count, "function"),
                   library.marker.empty() && library.symbol_count == 0
                       ? " (perhaps only templates from its headers)"
                       : "")});
  }
  std::map<Evidence, size_t> counts;
  std::vector<size_t> sure;
  for (const auto& [function, evidence] : library.functions) {
    ++counts[evidence];
    if (evidence != Evidence::kCalled) sure.push_back(function);
  }
  const auto write_count = [&](Evidence evidence, std::string_view label,
                               std::string_view meaning) {
    if (counts[evidence] != 0)
      page.line({cat("  ", label, counted(counts[evidence], "function"), meaning)});
  };
  write_count(Evidence::kStrings, "strings        ", " that refer to its strings (inferred)");
  write_count(Evidence::kNeighbourhood, "neighbourhood  ", " that lie among its others (inferred)");
  write_count(Evidence::kCalled, "called         ",
              " nearby, which count as its own when it is the caller (inferred)");
  if (!sure.empty()) {
    page.line({cat("  addresses      0x", hex(functions.start(sure.front())), " to 0x",
                   hex(functions.range(sure.back()).end))});
  } else if (library.symbol_count + cxx_symbols == 0) {
    page.line(
        {{"  Too little evidence says where its code is, so its bytes stay with this file's scope.",
          Style::kWarning}});
  }
}

}  // namespace

absl::Status write_survey(const std::string& path, const SymbolOptions& options, Page& page) {
  if (access(path.c_str(), R_OK) != 0) return os::system_error("cannot read " + path);
  const std::unique_ptr<ElfFile> file = ElfFile::open(path);
  if (file == nullptr)
    return absl::InvalidArgumentError(path + " is not a 64-bit little-endian ELF file");
  const Binary binary = open_binary(module_of(path, *file), {}, options.search);
  if (binary.code == nullptr) return absl::UnavailableError(path + " changed while it was read");
  const FunctionTable functions(*binary.code);

  const ScopeRules& rules = options.rules;
  const ScopeRule* own = rules.find_module(file->soname(), path);
  std::vector<Suspect> suspects;
  for (const ScopeRule& scope : rules.scopes) {
    if (&scope != own) suspects.push_back({&scope, true, true});
  }
  std::vector<EmbeddedLibrary> libraries = find_embedded_libraries(binary, functions, suspects);
  auto cxx_symbols = match_cxx_symbols(binary, rules);
  for (const auto& [scope, addresses] : cxx_symbols) {
    if (scope != own && std::ranges::count(libraries, scope, &EmbeddedLibrary::scope) == 0)
      libraries.emplace_back().scope = scope;
  }

  const bool has_symbols = binary.symbol_tables().size() > 1;
  page.line({{path, Style::kBold}});
  page.line({cat("  ", counted(functions.size(), "function"), "; ",
                 binary.file_with_dwarf() != nullptr ? "with debug information"
                 : has_symbols                       ? "with symbols"
                                                     : "stripped")});
  page.line({"  Its scope is " + own_scope(path, *file, rules) + "."});
  if (libraries.empty()) page.line({"  No embedded library is recognised."});
  for (const EmbeddedLibrary& library : libraries)
    write_library(library, cxx_symbols[library.scope].size(), functions, page);
  return absl::OkStatus();
}

}  // namespace heapledger::analysis
