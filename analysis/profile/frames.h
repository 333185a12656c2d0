// The frames of stacks, with their names and scopes. All processes share one table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/base/function_name.h"
#include "analysis/rules/scope_rules.h"
#include "analysis/symbols/names.h"
#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

using ScopeId = uint32_t;
inline constexpr ScopeId kAppScope = 0;
inline constexpr ScopeId kSystemScope = 1;
inline constexpr ScopeId kUnknownScope = 2;  // No frame says whose the bytes are.

inline constexpr std::string_view kInterpreter = "Python";  // The name of its scope.

struct Scope {
  std::string name;
  ScopeRole role = ScopeRole::kLibrary;
};

// Numbers the scopes as they are met. A number never changes.
class Scopes {
 public:
  explicit Scopes(const ScopeRules& rules);

  ScopeId add(const std::string& name);
  // Ignores case.
  [[nodiscard]] std::optional<ScopeId> find(std::string_view name) const;

  const Scope& operator[](ScopeId scope) const { return scopes_[scope]; }
  [[nodiscard]] size_t size() const { return scopes_.size(); }
  [[nodiscard]] const ScopeRules& rules() const { return rules_; }

 private:
  const ScopeRules& rules_;
  std::vector<Scope> scopes_;
  std::map<std::string, ScopeId> numbers_;
};

struct Function : FunctionName {
  std::string_view symbol;  // Mangled. This and the names are empty for a nameless function.
  uint64_t identity = 0;    // A hash of the symbol.
  const ScopeRule* rule = nullptr;  // Whose `symbol` pattern matches.
  bool is_plumbing = false;
  bool is_invoker = false;
  bool is_keeper = false;
  bool is_import = false;  // It stands for Python's import system.
  bool is_allocator = false;
  bool is_in_pool = false;  // Some pool's `symbol` pattern matches.
};

enum class FrameRole : uint8_t {
  kOwner,      // May own bytes.
  kHelper,     // Owns them only if nobody else called it.
  kPlumbing,   // A std:: template or a wrapper of malloc, in any module.
  kSystem,     // In libc or libstdc++.
  kLoader,     // In the dynamic loader.
  kGenerated,  // In no module.
};

struct CodeModule {
  const ledger::Module* file = nullptr;
  const ModuleNames* names = nullptr;
  uint64_t identity = 0;  // wire::module_identity
  ScopeId scope = kUnknownScope;
  ScopeId library = kUnknownScope;  // What the scope would be without the package.
  FrameRole role = FrameRole::kGenerated;
  std::string package;  // Its record's name, or else the one that its path gives.
  bool is_bridge = false;
  ScopeId device_scope = kUnknownScope;  // By a rule's device_modules.
  std::vector<Function> functions;       // By StringId; not for a Python file.
};

struct Frame {
  uint32_t index = 0;  // Below FrameTable::size, for tables that are kept by frame.
  ScopeId scope = kUnknownScope;
  // The native library that would own its bytes if there were no Python frames and no packages, or
  // kUnknownScope.
  ScopeId library = kUnknownScope;
  FrameRole role = FrameRole::kGenerated;
  Evidence evidence = Evidence::kModule;
  bool inlined = false;
  bool directs_interpreter = false;  // It is a package's or the user's, in a Python program.
  uint32_t line = 0;
  uint64_t offset = 0;
  const CodeModule* module = nullptr;  // Generated code has one too, with an empty path.
  const Function* function = nullptr;
  const AddressNames* address = nullptr;
  std::string_view file;
  // With Evidence::kCalled: the same frame in its module's scope, for when others call it.
  const Frame* otherwise = nullptr;
  // Of the interpreter and of generated Python: the same as plumbing, for when it has been
  // directed.
  const Frame* as_plumbing = nullptr;
  // Of a device runtime: the same in a stack that starts with a call of the driver.
  const Frame* above_driver = nullptr;

  [[nodiscard]] bool is_listed() const { return role <= FrameRole::kHelper; }
  [[nodiscard]] bool is_python() const { return module->file->is_python(); }
  [[nodiscard]] std::string_view probable_name() const {
    return module->names->strings[address->probable_name];
  }
};

// From the innermost frame. Inlined calls are frames of their own; the interposer's are left out.
using Stack = std::vector<const Frame*>;

// The stacks and the scopes, to which it adds, must outlive it.
class FrameTable {
 public:
  FrameTable(std::vector<const ledger::Stacks*> stacks, Names names, Scopes& scopes);
  FrameTable(const FrameTable&) = delete;
  FrameTable& operator=(const FrameTable&) = delete;

  // Replaces the content of `stack`. `process` is an index into the stacks.
  void expand(size_t process, uint32_t node, Stack& stack) const;
  [[nodiscard]] Stack stack(size_t process, uint32_t node) const;

  [[nodiscard]] size_t size() const { return frames_.size(); }
  [[nodiscard]] const std::vector<Frame>& all() const { return frames_; }
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }
  [[nodiscard]] const ledger::Stacks& stacks(size_t process) const { return *stacks_[process]; }
  // By module_key.
  [[nodiscard]] const std::map<std::string, CodeModule>& modules() const { return modules_; }

 private:
  struct Span {
    uint32_t first = 0;
    uint32_t count = 0;
  };
  class Builder;

  std::vector<const ledger::Stacks*> stacks_;
  Names names_;
  Scopes& scopes_;
  std::map<std::string, CodeModule> modules_;
  std::deque<Function> python_functions_;
  std::vector<Frame> frames_;
  std::vector<std::vector<Span>> spans_;  // For each process, by location.
};

// "module", "symbol", "source path", "strings" or "neighbourhood".
std::string_view evidence_name(Evidence evidence);

// The short name, or "libx.so+0x1f0" for a nameless frame.
std::string frame_title(const Frame& frame);

// The same, with the hints of telling_name.
std::string telling_title(const Frame& frame);

// frame_title, but "name?" for a nameless frame with a probable name.
std::string likely_title(const Frame& frame);

// "file.c:12", or the module's name.
std::string frame_place(const Frame& frame);

}  // namespace heapledger::analysis
