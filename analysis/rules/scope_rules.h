// The rules that say which library a frame belongs to. docs/scopes.md describes the file.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/base/glob.h"

namespace heapledger::analysis {

enum class ScopeRole : uint8_t {
  kLibrary,
  kHelper,      // What it allocates belongs to its caller.
  kScheduler,   // Runs others' work on any thread, so the frames outside it vary from run to run.
  kTestRunner,  // Keeps something for each test, so it grows by design.
  kDeviceRuntime,  // Memory that it gets from a device's driver belongs to its caller.
};

struct ScopeRule {
  std::string name;
  ScopeRole role = ScopeRole::kLibrary;
  Patterns modules;         // Sonames and file names.
  Patterns device_modules;  // Those of a kDeviceRuntime whose device memory is this scope's.
  Patterns packages;        // Installed ones, in lower case and with dashes.
  Patterns symbols;         // Short names of functions.
  Patterns sources;         // Paths of source files.
  Patterns strings;         // Text that the library's functions refer to.
  Patterns markers;         // Text that only the library itself holds. Also counts among `strings`.
  Patterns versions;        // Text that holds the version, or that is used next to it.
};

// A pool whose blocks cannot be seen. A site is one of its chunks if a frame has both such a
// function and such a module. Without `symbols`, that must be the frame that owns the bytes.
struct PoolRule {
  std::string name;
  Patterns symbols;  // These three allow any if they are empty.
  Patterns modules;
  Patterns heaps;
  Patterns switches;  // How to turn it off, in words.
};

struct SystemRules {
  Patterns modules;
  Patterns loaders;
  Patterns keepers;  // Functions under which the system allocates for itself.
};

struct PlumbingRules {
  Patterns modules;
  Patterns symbols;
  Patterns sources;
  Patterns crates;      // Of Rust. C++ has namespaces of the same names.
  Patterns invokers;    // Templates into which the compiler inlines their user's code.
  Patterns allocators;  // A library's own helpers, which say nothing about what a block is for.
  Patterns bridges;     // Modules that, like the interpreter, pass on what Python code asks for.
  Patterns heaps;       // Names that options may use, although a run need not have such a heap.
};

struct ScopeRules {
  // The rules that heapledger ships with.
  static const ScopeRules& builtin();

  // Adds the sections of a rules file. They take precedence over those already here, and one with
  // a known name extends that scope. `file` names the text in errors.
  absl::Status add(std::string_view text, std::string_view file);

  // The first scope whose patterns of that kind match, or null.
  [[nodiscard]] const ScopeRule* find(Patterns ScopeRule::*kind, std::string_view text) const;
  [[nodiscard]] const ScopeRule* find_module(std::string_view soname, std::string_view path) const;
  [[nodiscard]] bool is_system_module(std::string_view soname, std::string_view path) const;

  // Changes whenever the search for embedded libraries could give another result.
  [[nodiscard]] uint64_t evidence_digest() const;

  std::vector<ScopeRule> scopes;
  std::vector<PoolRule> pools;
  SystemRules system;
  PlumbingRules plumbing;
};

bool matches_module(const Patterns& patterns, std::string_view soname, std::string_view path);

// What a library without a rule is called: its soname less the version, such as "libpng16".
std::string library_name(std::string_view soname, std::string_view path);

// The numbers in the file's name or else in the soname, such as "16.39.0"; may be empty.
std::string library_version(std::string_view soname, std::string_view path);

}  // namespace heapledger::analysis
