// What is known about the addresses in a ledger's stacks. It is stored with the ledger, so that
// the ledger reads the same after the binaries are gone.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

// Why a frame belongs to its scope. Ledgers store these numbers.
enum class Evidence : uint8_t {
  kModule,
  kSymbol,
  kSourcePath,
  kStrings,        // Its function refers to one of the library's strings.
  kNeighbourhood,  // Its function lies among the library's.
  kCalled,         // It lies next to them and they call it, but so might others.
  kCount,
};

constexpr bool is_inferred(Evidence evidence) { return evidence >= Evidence::kStrings; }

// An index into ModuleNames::strings, where 0 is the empty string.
using StringId = uint32_t;

struct NamedCall {
  StringId symbol = 0;  // Mangled.
  StringId file = 0;
  uint32_t line = 0;

  static bool fields(auto& self, auto&& visit) { return visit(self.symbol, self.file, self.line); }
};

struct AddressNames {
  uint64_t offset = 0;
  uint64_t function_start = 0;  // 0 if unknown.
  uint32_t fingerprint = 0;     // Of the strings that the function refers to; 0 if there are none.
  StringId probable_name = 0;   // For a nameless function that seems to refer to its own name.
  StringId embedded_scope = 0;
  Evidence evidence = Evidence::kModule;  // For embedded_scope.
  std::vector<NamedCall> calls;           // The inlined ones from the innermost, then the function.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.offset, self.function_start, self.fingerprint, self.probable_name,
                 self.embedded_scope, self.evidence);
  }
};

// A variable's name is kept as that of a call, under an offset with one of these bits.
inline constexpr uint64_t kGlobalVariable = uint64_t{1} << 62;
inline constexpr uint64_t kThreadLocalVariable = uint64_t{1} << 63;

constexpr uint64_t offset_of_variable(const wire::Holder& holder) {
  return holder.offset |
         (holder.kind == wire::HolderKind::kThreadLocal ? kThreadLocalVariable : kGlobalVariable);
}

struct EmbeddedName {
  StringId scope = 0;
  StringId version = 0;

  static bool fields(auto& self, auto&& visit) { return visit(self.scope, self.version); }
};

struct Package {
  std::string name;  // Empty if none is known.
  std::string version;
};

enum class FileState : uint8_t { kMissing, kOtherBuild, kDebugFileOnly, kRead, kCount };

struct ModuleNames {
  FileState state = FileState::kMissing;
  bool sought_lines = false;  // And no part of the DWARF was missing.
  uint64_t rules_digest = 0;  // Of the rules by which embedded libraries were sought.
  StringId version = 0;       // From the name of the file itself, rather than of a link to it.
  std::vector<std::string> strings{1};
  std::vector<EmbeddedName> embedded;
  std::vector<AddressNames> addresses;  // By offset.
  Package package{};

  [[nodiscard]] const AddressNames* find(uint64_t offset) const;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.state, self.sought_lines, self.rules_digest);
  }
};

// What `whole` says about those offsets, which are sorted. If it lacks one, the file counts as
// missing.
ModuleNames part_of(const ModuleNames& whole, std::span<const uint64_t> offsets);

// The same for a file in every process that loaded it.
std::string module_key(const ledger::Module& module);

using Names = std::map<std::string, ModuleNames>;

// Adds what only `more` knows.
void merge_names(Names& all, Names more);

std::string names_to_bytes(const Names& names);
// Nothing if they are damaged or too new.
std::optional<Names> names_from_bytes(std::string_view bytes);

// Those of each process, in order.
std::vector<const ledger::Stacks*> stacks_in(const ledger::Ledger& ledger);

// Reads the ledger's attachments; it has several if it was joined from several files. One that is
// damaged or too new is passed over with a warning.
Names load_names(ledger::Ledger& ledger);

void store_names(const Names& names, ledger::Ledger& ledger);

}  // namespace heapledger::analysis
