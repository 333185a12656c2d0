#include "analysis/profile/frames.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "analysis/base/function_name.h"
#include "analysis/base/parallel.h"
#include "analysis/base/text.h"
#include "analysis/symbols/packages.h"
#include "collector/ledger/stack.h"

namespace heapledger::analysis {

Scopes::Scopes(const ScopeRules& rules) : rules_(rules) {
  for (const char* name : {"app", "system", "unknown"}) add(name);
}

ScopeId Scopes::add(const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(name, scopes_.size());
  if (is_new) {
    const auto rule = std::ranges::find(rules_.scopes, name, &ScopeRule::name);
    scopes_.push_back({name, rule == rules_.scopes.end() ? ScopeRole::kLibrary : rule->role});
  }
  return entry->second;
}

std::optional<ScopeId> Scopes::find(std::string_view name) const {
  for (ScopeId scope = 0; scope < scopes_.size(); ++scope) {
    if (absl::EqualsIgnoreCase(scopes_[scope].name, {name.data(), name.size()})) return scope;
  }
  return std::nullopt;
}

class FrameTable::Builder {
 public:
  explicit Builder(FrameTable& table) : table_(table), rules_(table.scopes_.rules()) {}

  void build() {
    std::vector<std::vector<CodeModule*>> modules;
    for (const ledger::Stacks* stacks : table_.stacks_) {
      std::vector<CodeModule*>& by_number = modules.emplace_back();
      const bool has_packages = runs_python(*stacks);
      has_python_ |= has_packages;
      for (const ledger::Module& file : stacks->modules)
        by_number.push_back(&module_for(file, has_packages));
    }
    describe_functions();
    for (size_t index = 0; index < modules.size(); ++index) {
      std::vector<Span>& spans = table_.spans_.emplace_back();
      for (const wire::Location& location : table_.stacks_[index]->locations) {
        const CodeModule& module = *modules[index][location.module];
        spans.push_back(module.file->is_python()
                            ? python_span_for(module,
                                              table_.stacks_[index]->names[location.function],
                                              location.offset)
                            : span_for(module, location.offset));
      }
    }
    for (const Twin& twin : twins_)
      table_.frames_[twin.original].*twin.link = &table_.frames_[twin.copy];
  }

 private:
  struct SourceVerdict {
    bool is_plumbing = false;
    const ScopeRule* rule = nullptr;
  };

  // Links are set at the end, when frames no longer move.
  struct Twin {
    uint32_t original;
    uint32_t copy;
    const Frame* Frame::*link;
  };

  // A copy of a frame, to which the original's `link` will lead. Invalidates references to frames.
  Frame& add_twin(uint32_t original, const Frame* Frame::*link) {
    Frame& twin = table_.frames_.emplace_back(table_.frames_[original]);
    twin.index = table_.frames_.size() - 1;
    twins_.push_back({original, twin.index, link});
    return twin;
  }

  CodeModule& module_for(const ledger::Module& file, bool has_packages) {
    const std::string key = module_key(file);
    const auto [entry, is_new] = table_.modules_.try_emplace(key);
    CodeModule& module = entry->second;
    if (!is_new) return module;
    module.file = &file;
    module.names = &table_.names_[key];
    module.identity = wire::module_identity(file.build_id, file.path);
    const auto is_in = [&](const Patterns& patterns) {
      return matches_module(patterns, file.soname, file.path);
    };
    if (file.path.empty() && file.role == wire::ModuleRole::kLibrary) return module;
    if (has_packages && file.role != wire::ModuleRole::kInterposer) {
      const std::string& recorded = module.names->package.name;
      module.package = recorded.empty() ? package_by_path(file.path) : recorded;
    }
    if (file.is_python()) return place_python_file(module);
    if (rules_.is_system_module(file.soname, file.path)) {
      module.scope = kSystemScope;
      module.role = is_in(rules_.system.loaders) ? FrameRole::kLoader : FrameRole::kSystem;
      return module;
    }
    module.role = is_in(rules_.plumbing.modules) ? FrameRole::kPlumbing : FrameRole::kOwner;
    module.is_bridge = has_packages && is_in(rules_.plumbing.bridges);
    for (const ScopeRule& rule : rules_.scopes | std::views::reverse) {
      if (is_in(rule.device_modules)) module.device_scope = table_.scopes_.add(rule.name);
    }
    if (const ScopeRule* rule = rules_.find_module(file.soname, file.path)) {
      module.scope = module.library = table_.scopes_.add(rule->name);
    } else if (file.role == wire::ModuleRole::kExecutable) {
      module.scope = module.library = kAppScope;
    } else {
      module.library = table_.scopes_.add(library_name(file.soname, file.path));
      module.scope = module.package.empty() ? module.library : scope_of_package(module.package);
    }
    return module;
  }

  ScopeId scope_of_package(const std::string& package) {
    const ScopeRule* rule = rules_.find(&ScopeRule::packages, package);
    return table_.scopes_.add(rule != nullptr ? rule->name : package);
  }

  // Packages lie within the standard library's folder, so only its rule gives way to them.
  CodeModule& place_python_file(CodeModule& module) {
    const ScopeRule* rule = rules_.find(&ScopeRule::sources, module.file->path);
    module.role = FrameRole::kOwner;
    if (!module.package.empty() && (rule == nullptr || rule->name == kInterpreter)) {
      module.scope = scope_of_package(module.package);
    } else {
      module.scope = rule != nullptr ? table_.scopes_.add(rule->name) : kAppScope;
    }
    return module;
  }

  Span python_span_for(const CodeModule& module, std::string_view name, uint64_t line) {
    static const AddressNames no_address;
    const auto [function, is_new_function] = python_functions_.try_emplace({&module, name});
    if (is_new_function) {
      function->second = &table_.python_functions_.emplace_back();
      function->second->symbol = name;
      function->second->is_import = name == wire::kImportFunction;
      function->second->name = function->second->demangled = name;
      function->second->identity = wire::function_identity(module.identity, stable_hash(name));
    }
    const auto [entry, is_new] = spans_.try_emplace({function->second, line});
    if (!is_new) return entry->second;
    Frame& frame = table_.frames_.emplace_back();
    frame.index = table_.frames_.size() - 1;
    frame.line = static_cast<uint32_t>(line);
    frame.offset = line;
    frame.module = &module;
    frame.function = function->second;
    frame.address = &no_address;
    frame.file = module.file->path;
    assign(frame, module.scope, Evidence::kModule);
    frame.library = table_.scopes_.add(std::string(kInterpreter));
    entry->second = {frame.index, 1};
    relate_to_interpreter(frame.index);
    return entry->second;
  }

  void relate_to_interpreter(uint32_t index) {
    Frame& frame = table_.frames_[index];
    if (!has_python_ || !frame.is_listed()) return;
    const CodeModule& module = *frame.module;
    const bool passes_on = table_.scopes_[frame.scope].name == kInterpreter || module.is_bridge;
    frame.directs_interpreter = !passes_on && (frame.is_python() || !module.package.empty());
    if (!passes_on && !(frame.is_python() && is_generated(frame.file))) return;
    add_twin(index, &Frame::as_plumbing).role = FrameRole::kPlumbing;
  }

  void relate_to_driver(uint32_t index) {
    const Frame& frame = table_.frames_[index];
    if (!frame.is_listed() || table_.scopes_[frame.scope].role != ScopeRole::kDeviceRuntime) return;
    Frame& twin = add_twin(index, &Frame::above_driver);
    if (twin.module->device_scope != kUnknownScope) {
      twin.scope = twin.module->device_scope;
      twin.evidence = Evidence::kModule;
    } else {
      twin.role = FrameRole::kPlumbing;
    }
  }

  // Such as the <string> in which a dataclass has its methods. What is typed at a prompt is not.
  static bool is_generated(std::string_view file) {
    return file.starts_with('<') && file.find("input-") == std::string_view::npos;
  }

  // Demangling is most of the work of building the table.
  void describe_functions() {
    std::vector<Function*> pending;
    for (auto& [key, module] : table_.modules_) {
      module.functions.resize(module.names->strings.size());
      for (const AddressNames& address : module.names->addresses) {
        for (const NamedCall& call : address.calls) {
          Function& function = module.functions[call.symbol];
          if (call.symbol == 0 || !function.symbol.empty()) continue;
          function.symbol = module.names->strings[call.symbol];
          pending.push_back(&function);
        }
      }
    }
    constexpr size_t kBatch = 512;
    parallel_for((pending.size() + kBatch - 1) / kBatch, [&](size_t batch) {
      const size_t end = std::min(pending.size(), (batch + 1) * kBatch);
      for (size_t index = batch * kBatch; index < end; ++index) describe(*pending[index]);
    });
  }

  void describe(Function& function) const {
    static_cast<FunctionName&>(function) = function_name(function.symbol);
    function.identity = stable_hash(function.symbol);
    function.rule = rules_.find(&ScopeRule::symbols, function.name);
    function.is_invoker = matches_any(rules_.plumbing.invokers, function.name);
    function.is_plumbing =
        matches_any(rules_.plumbing.symbols, function.name) ||
        (!function.crate.empty() && matches_any(rules_.plumbing.crates, function.crate));
    function.is_allocator = matches_any(rules_.plumbing.allocators, function.name);
    function.is_in_pool = std::ranges::any_of(rules_.pools, [&](const PoolRule& pool) {
      return matches_any(pool.symbols, function.name);
    });
    function.is_keeper = matches_any(rules_.system.keepers, function.name);
  }

  Span span_for(const CodeModule& module, uint64_t offset) {
    static const AddressNames nameless;
    static const std::vector<NamedCall> unknown_call(1);
    if (module.file->role == wire::ModuleRole::kInterposer) return {};
    std::vector<Frame>& frames = table_.frames_;
    const auto [entry, is_new] = spans_.try_emplace({&module, offset});
    if (!is_new) return entry->second;

    const AddressNames* address = module.names->find(offset);
    if (address == nullptr) address = &nameless;
    const std::vector<NamedCall>& calls = address->calls.empty() ? unknown_call : address->calls;
    const Span span = {static_cast<uint32_t>(frames.size()), static_cast<uint32_t>(calls.size())};
    for (const NamedCall& call : calls) {
      Frame& frame = frames.emplace_back();
      frame.index = frames.size() - 1;
      frame.inlined = &call != &calls.back();
      frame.line = call.line;
      frame.offset = offset;
      frame.module = &module;
      frame.function = &module.functions[call.symbol];
      frame.address = address;
      frame.file = module.names->strings[call.file];
      attribute(frame, calls.size() > 1);
      if (frame.role == FrameRole::kOwner)
        frame.library = frame.scope == module.scope ? module.library : frame.scope;
    }
    for (uint32_t index = span.first; index < span.first + span.count; ++index) {
      relate_to_driver(index);
      if (frames[index].evidence != Evidence::kCalled) {
        relate_to_interpreter(index);
        continue;
      }
      Frame& twin = add_twin(index, &Frame::otherwise);
      assign(twin, module.scope, Evidence::kModule);
      twin.library = twin.role == FrameRole::kOwner ? module.library : kUnknownScope;
    }
    return entry->second = span;
  }

  void assign(Frame& frame, ScopeId scope, Evidence evidence) const {
    frame.scope = scope;
    frame.evidence = scope == frame.module->scope ? Evidence::kModule : evidence;
    frame.role =
        table_.scopes_[scope].role == ScopeRole::kHelper ? FrameRole::kHelper : FrameRole::kOwner;
  }

  void attribute(Frame& frame, bool shows_inlined_calls) {
    const CodeModule& module = *frame.module;
    const Function& function = *frame.function;
    frame.scope = module.scope;
    frame.role = module.role;
    if (module.role != FrameRole::kOwner) return;
    const SourceVerdict source = verdict_on(frame.file);
    const bool may_hide_a_lambda =
        function.is_invoker && !shows_inlined_calls && frame.file.empty();
    if (!may_hide_a_lambda && (function.is_plumbing || source.is_plumbing)) {
      frame.role = FrameRole::kPlumbing;
    } else if (!may_hide_a_lambda && function.rule != nullptr && is_credible(function, module)) {
      assign(frame, table_.scopes_.add(function.rule->name), Evidence::kSymbol);
    } else if (source.rule != nullptr) {
      assign(frame, table_.scopes_.add(source.rule->name), Evidence::kSourcePath);
    } else if (const StringId embedded = frame.address->embedded_scope; embedded != 0) {
      assign(frame, table_.scopes_.add(module.names->strings[embedded]), frame.address->evidence);
    } else {
      assign(frame, module.scope, Evidence::kModule);
    }
  }

  // Anyone may call a C function hwloc_something, so where the rule has markers the library must
  // have been found in the module.
  static bool is_credible(const Function& function, const CodeModule& module) {
    return function.rule->markers.empty() || function.name.find("::") != std::string::npos ||
           std::ranges::any_of(module.names->embedded, [&](const EmbeddedName& embedded) {
             return module.names->strings[embedded.scope] == function.rule->name;
           });
  }

  SourceVerdict verdict_on(std::string_view file) {
    if (file.empty()) return {};
    const auto [entry, is_new] = sources_.try_emplace(file.data());
    if (is_new) {
      entry->second = {matches_any(rules_.plumbing.sources, file),
                       rules_.find(&ScopeRule::sources, file)};
    }
    return entry->second;
  }

  FrameTable& table_;
  const ScopeRules& rules_;
  bool has_python_ = false;
  // By module and offset, or by Python function and line.
  absl::flat_hash_map<std::pair<const void*, uint64_t>, Span> spans_;
  absl::flat_hash_map<std::pair<const CodeModule*, std::string_view>, Function*> python_functions_;
  absl::flat_hash_map<const void*, SourceVerdict> sources_;
  std::vector<Twin> twins_;
};

FrameTable::FrameTable(std::vector<const ledger::Stacks*> stacks, Names names, Scopes& scopes)
    : stacks_(std::move(stacks)), names_(std::move(names)), scopes_(scopes) {
  Builder(*this).build();
}

void FrameTable::expand(size_t process, uint32_t node, Stack& stack) const {
  stack.clear();
  for (const uint32_t location : ledger::Stack(*stacks_[process], node)) {
    const Span span = spans_[process][location];
    for (uint32_t call = 0; call < span.count; ++call) stack.push_back(&frames_[span.first + call]);
  }
  ScopeId caller = kUnknownScope;
  const CodeModule* director = nullptr;  // The outermost. With `python -c` it is generated itself.
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    if ((*frame)->as_plumbing != nullptr && director != nullptr && director != (*frame)->module)
      *frame = (*frame)->as_plumbing;
    if (director == nullptr && (*frame)->directs_interpreter) director = (*frame)->module;
    if ((*frame)->evidence == Evidence::kCalled && (*frame)->scope != caller) {
      *frame = (*frame)->otherwise;
    }
    if ((*frame)->is_listed()) caller = (*frame)->scope;
  }
  // Only the interposer puts a function's first byte on a stack.
  if (stack.empty() || stack[0]->above_driver == nullptr ||
      stack[0]->offset != stack[0]->address->function_start) {
    return;
  }
  for (const Frame*& frame : stack) {
    if (frame->above_driver != nullptr) frame = frame->above_driver;
  }
}

Stack FrameTable::stack(size_t process, uint32_t node) const {
  Stack frames;
  expand(process, node, frames);
  return frames;
}

std::string_view evidence_name(Evidence evidence) {
  constexpr std::array<std::string_view, static_cast<size_t>(Evidence::kCount)> kNames = {
      "module", "symbol", "source path", "strings", "neighbourhood", "neighbourhood"};
  return kNames[static_cast<size_t>(evidence)];
}

std::string frame_title(const Frame& frame) {
  if (!frame.function->name.empty()) return frame.function->name;
  if (frame.role == FrameRole::kGenerated) return "(generated code)";
  return cat(base_name(frame.module->file->path), "+0x", hex(frame.offset));
}

std::string telling_title(const Frame& frame) {
  const bool is_cpp = frame.function->crate.empty() && !frame.is_python();
  std::string title = is_cpp ? telling_name(frame.function->demangled) : "";
  return title.empty() ? frame_title(frame) : title;
}

std::string likely_title(const Frame& frame) {
  return frame.probable_name().empty() ? frame_title(frame) : cat(frame.probable_name(), "?");
}

std::string frame_place(const Frame& frame) {
  if (frame.file.empty()) return std::string(base_name(frame.module->file->path));
  const std::string_view file =
      frame.is_python() ? wire::portable_name(frame.file) : base_name(frame.file);
  return cat(file, frame.line == 0 ? "" : cat(":", frame.line));
}

}  // namespace heapledger::analysis
