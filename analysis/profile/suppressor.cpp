#include "analysis/profile/suppressor.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "analysis/base/glob.h"
#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

using Kind = FramePattern::Kind;

// glibc has several names for a function, and tools choose differently among them.
std::string_view without_alias_prefix(std::string_view name) {
  for (const std::string_view prefix : {"__GI_", "__libc_", "_IO_new_", "_IO_", "__"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  // Valgrind refuses the clone3 system call, so its threads start in clone.
  return name == "clone3" ? "clone" : name;
}

bool matches_function(std::string_view glob, const Frame& frame) {
  const Function& function = *frame.function;
  if (function.symbol.empty()) return glob_match(glob, "???");
  if (glob_match(glob, function.symbol)) return true;
  if (frame.inlined) {
    // Valgrind knows an inlined function only by its unqualified name.
    const std::string_view name =
        std::string_view(function.name).substr(function.name.rfind(':') + 1);
    return glob == "UnknownInlinedFun" || glob_match(glob.substr(0, glob.find('<')), name);
  }
  // Valgrind adds a symbol's version.
  if (const size_t at = glob.find('@'); at != std::string_view::npos) {
    glob = glob.substr(0, at);
    if (glob_match(glob, function.symbol)) return true;
  }
  if (glob == "(below main)") {
    return function.symbol == "_start" || function.symbol.starts_with("__libc_start");
  }
  return frame.scope == kSystemScope &&
         glob_match(without_alias_prefix(glob), without_alias_prefix(function.symbol));
}

// Valgrind has the file's real path. The ledger may have the link that the loader opened, and /lib
// is often a link to /usr/lib.
bool matches_object(std::string_view glob, const ledger::Module& module) {
  if (module.path.empty()) return glob_match(glob, "???");
  const std::string_view name = base_name(module.path);
  const std::string_view wanted = base_name(glob);
  if (name.find(".so") != std::string_view::npos && wanted.starts_with(name) &&
      wanted.substr(name.size()).starts_with('.')) {
    glob.remove_suffix(wanted.size() - name.size());
  }
  if (glob_match(glob, module.path)) return true;
  const auto without_usr = [](std::string_view path) {
    return path.substr(path.starts_with("/usr/lib") ? 4 : 0);
  };
  return glob_match(without_usr(glob), without_usr(module.path));
}

bool matches_frame(const FramePattern& pattern, const Frame& frame) {
  if (pattern.kind == Kind::kFunction) return matches_function(pattern.glob, frame);
  if (pattern.kind == Kind::kSource) {
    return glob_match(pattern.glob, frame.file.empty() ? "???" : base_name(frame.file)) &&
           (pattern.line == 0 || pattern.line == frame.line);
  }
  return matches_object(pattern.glob, *frame.module->file);
}

bool matches_allocator(const FramePattern& pattern, wire::Entry entry) {
  if (pattern.kind == Kind::kObject) {
    return pattern.glob.find("vgpreload") != std::string::npos || glob_match(pattern.glob, "/");
  }
  if (pattern.kind == Kind::kSource) return glob_match(pattern.glob, "vg_replace_malloc.c");
  return std::ranges::any_of(allocator_symbols(entry),
                             [&](std::string_view name) { return glob_match(pattern.glob, name); });
}

// Python frames stand for the interpreter's, so a rule that names those goes on at its next "...".
bool names_interpreters_loop(const FramePattern& pattern) {
  return pattern.kind == Kind::kFunction
             ? pattern.glob.find("PyEval_Eval") != std::string::npos
             : pattern.kind == Kind::kObject && pattern.glob.find("python") != std::string::npos;
}

// Whether the patterns match the start of the stack, which the allocator's frame precedes. Inlined
// frames may be left out, as they are when Valgrind runs without debug information.
bool matches_stack(std::span<const FramePattern> patterns, wire::Entry entry, const Stack& stack) {
  // Where the next pattern may apply. 0 is the allocator, and i + 1 is stack[i].
  std::vector<size_t> positions = {0};
  std::vector<size_t> next;
  bool is_in_interpreter = false;
  for (const FramePattern& pattern : patterns) {
    next.clear();
    const auto python =
        !names_interpreters_loop(pattern)
            ? positions.end()
            : std::ranges::find_if(positions, [&](size_t position) {
                return position - 1 < stack.size() && stack[position - 1]->is_python();
              });
    is_in_interpreter =
        pattern.kind != Kind::kAnyFrames && (is_in_interpreter || python != positions.end());
    if (python != positions.end()) positions = {*python};
    if (is_in_interpreter) continue;
    if (pattern.kind == Kind::kAnyFrames) {
      for (size_t at = positions.front(); at <= stack.size() + 1; ++at) next.push_back(at);
      positions.swap(next);
      continue;
    }
    size_t untried = 1;
    for (const size_t position : positions) {
      // Valgrind may show posix_memalign and realloc as two frames: one of its own calls another.
      const bool is_second = position == 1 && pattern.glob == allocator_symbols(entry)[0];
      if (next.empty() && (is_second || (position == 0 && matches_allocator(pattern, entry)))) {
        next.push_back(1);
      }
      for (size_t at = std::max(position, untried); position != 0 && at <= stack.size(); ++at) {
        if (at > position && !stack[at - 2]->inlined) break;
        if (matches_frame(pattern, *stack[at - 1])) next.push_back(at + 1);
        untried = at + 1;
      }
    }
    if (next.empty()) return false;
    positions.swap(next);
  }
  return true;
}

bool mentions(std::string_view glob, const Frame& frame) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{frame.module->file->path, frame.function->demangled,
                                              frame.file},
      [&](std::string_view text) {
        return !text.empty() && glob_match(glob, text, QuestionMark::kLiteral);
      });
}

// The classes in which the site has anything to suppress. Bytes that no scan has classified, and
// those that were freed before it, count as reachable.
uint8_t live_classes(const ProcessProfile& process, const Site& site) {
  uint8_t classes = 0;
  for (size_t index = 0; index < site.classes.size(); ++index) {
    if (site.classes[index].blocks != 0) classes |= 1 << index;
  }
  const bool is_unclassified = !process.is_classified(*site.heap) && site.outstanding.blocks != 0;
  if (site.growth.trend == Trend::kGrowing || site.growth.doubt != Doubt::kNone)
    classes |= (classes & kSurelyLost) != 0 ? kDefinite : kReachable;
  return is_unclassified ? classes | kReachable : classes;
}

// The classes for which `applies` accepts the site's rule.
uint8_t classes_where(const Site& site, auto&& applies) {
  uint8_t classes = 0;
  for (size_t index = 0; index < site.rules->size(); ++index) {
    if (applies((*site.rules)[index])) classes |= 1 << index;
  }
  return classes;
}

Amount amount_in(const ProcessProfile& process, const Site& site, uint8_t classes) {
  if (process.is_classified(*site.heap)) return site.in_classes(classes);
  return (classes & kReachable) != 0 ? site.outstanding : Amount();
}

}  // namespace

std::span<const std::string_view> allocator_symbols(wire::Entry entry) {
  using wire::Entry;
  static const std::map<Entry, std::vector<std::string_view>> symbols = {
      {Entry::kUnknown, {"malloc"}},
      {Entry::kMalloc, {"malloc"}},
      {Entry::kCalloc, {"calloc"}},
      {Entry::kRealloc, {"realloc", "reallocarray", "malloc"}},
      {Entry::kMemalign, {"memalign"}},
      {Entry::kPosixMemalign, {"posix_memalign", "memalign"}},
      {Entry::kAlignedAlloc, {"aligned_alloc", "memalign"}},
      {Entry::kValloc, {"valloc", "pvalloc", "memalign"}},
      {Entry::kNew,
       {"_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t",
        "_ZnwmSt11align_val_tRKSt9nothrow_t"}},
      {Entry::kNewArray,
       {"_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t",
        "_ZnamSt11align_val_tRKSt9nothrow_t"}},
      {Entry::kMmap, {"mmap", "mmap64"}},
      {Entry::kMremap, {"mremap"}},
      {Entry::kThreadStack, {"pthread_create"}},
      {Entry::kPool, {"heapledger_pool_alloc"}},
      {Entry::kDriver, {"heapledger_cuda_call"}},
      {Entry::kFree, {"free"}},
      {Entry::kDelete, {"_ZdlPv", "_ZdlPvm", "_ZdlPvSt11align_val_t", "_ZdlPvmSt11align_val_t"}},
      {Entry::kDeleteArray,
       {"_ZdaPv", "_ZdaPvm", "_ZdaPvSt11align_val_t", "_ZdaPvmSt11align_val_t"}}};
  return symbols.at(entry);
}

Suppressor::Suppressor(std::span<const Suppression> rules, const FrameTable& frames)
    : rules_(rules), frames_(frames), verdicts_(rules.size()) {
  for (const Suppression& rule : rules) uses_.emplace_back().rule = &rule;
}

RulesByClass Suppressor::for_site(const Stack& stack, wire::Entry entry, ScopeNames scopes) {
  RulesByClass found{};
  uint8_t open = kAllClasses;
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    const uint8_t classes = open & rules_[rule].classes;
    if (classes == 0 || rules_[rule].kind == Suppression::Kind::kFreeStack ||
        !matches(rule, stack, entry, scopes))
      continue;
    open &= ~classes;
    for (size_t index = 0; index < found.size(); ++index) {
      if ((classes >> index & 1) != 0) found[index] = &rules_[rule];
    }
  }
  return found;
}

const Suppression* Suppressor::for_bad_free(const Stack& stack, wire::Entry entry, ScopeId scope) {
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    if (rules_[rule].kind == Suppression::Kind::kFreeStack && matches(rule, stack, entry, {scope}))
      return &rules_[rule];
  }
  return nullptr;
}

void apply_rules(const ProcessProfile& process, Site& site) {
  site.suppressed_classes =
      classes_where(site, [](const Suppression* rule) { return rule != nullptr; });
  if (site.suppressed_classes != 0)
    site.suppressed = amount_in(process, site, site.suppressed_classes);
}

void Suppressor::count_uses(ProcessProfile& process) {
  if (rules_.empty()) return;
  for (Site& site : process.sites) {
    const Suppression* as_orphan = site.suppression;
    RulesByClass in_order = *site.rules;
    std::ranges::sort(in_order, std::greater());
    uint8_t live = live_classes(process, site);
    for (const Suppression* rule : in_order) {
      const uint8_t classes =
          live & classes_where(site, [&](const Suppression* other) { return other == rule; });
      if (rule == nullptr || classes == 0) continue;
      live &= ~classes;
      if (rule != as_orphan) ++use_of(rule).sites;
      use_of(rule).amount += amount_in(process, site, classes);
      site.suppression = rule;  // The earliest comes last.
    }
  }
  for (const Finding& finding : process.findings) {
    if (finding.suppression != nullptr) use_of(finding.suppression).findings += finding.count;
  }
}

// A rule for a lost block also covers what only that block points to. The ledger does not say what
// points to what; but once every definitely lost block is suppressed, all the rest hang from those.
void Suppressor::suppress_orphans(ProcessProfile& process) {
  const Suppression* first = nullptr;
  std::map<const Function*, const Suppression*> by_owner;
  Stack stack;
  for (const Site& site : process.sites) {
    if (site.in_classes(kDefinite).blocks == 0) continue;
    const Suppression* rule = site.rules->front();
    if (rule == nullptr) {
      if (site.may_lose()) continue;
      return;
    }
    if (first == nullptr) first = rule;
    process.expand(site.where.stack, stack);
    if (!stack.empty()) by_owner.emplace(stack[owner_of_bytes(stack).frame]->function, rule);
  }
  if (first == nullptr) return;
  for (Site& site : process.sites) {
    if (site.in_classes(kIndirect & ~site.suppressed_classes).blocks == 0) continue;
    // The likeliest parent was allocated by a function on this stack.
    process.expand(site.where.stack, stack);
    const auto parent = std::ranges::find_if(
        stack, [&](const Frame* frame) { return by_owner.contains(frame->function); });
    site.suppression = parent == stack.end() ? first : by_owner[(*parent)->function];
    const Amount amount = amount_in(process, site, kIndirect);
    site.suppressed += amount;
    site.suppressed_classes |= kSurelyLost;  // Growth by lost blocks goes by the first of these.
    ++use_of(site.suppression).sites;
    use_of(site.suppression).amount += amount;
  }
}

bool Suppressor::matches(size_t rule, const Stack& stack, wire::Entry entry, ScopeNames scopes) {
  const Suppression& suppression = rules_[rule];
  if (suppression.kind == Suppression::Kind::kScope) {
    return std::ranges::any_of(scopes, [&](ScopeId scope) {
      return glob_match(absl::AsciiStrToLower(suppression.glob),
                        absl::AsciiStrToLower(frames_.scopes()[scope].name));
    });
  }
  if (suppression.kind != Suppression::Kind::kAnyFrame)
    return matches_stack(suppression.frames, entry, stack);
  // LeakSanitizer's stacks start with the allocator too.
  const std::string_view allocator = entry == wire::Entry::kNew ? "operator new(unsigned long)"
                                     : entry == wire::Entry::kNewArray
                                         ? "operator new[](unsigned long)"
                                         : allocator_symbols(entry)[0];
  if (glob_match(suppression.glob, allocator, QuestionMark::kLiteral)) return true;
  std::vector<uint8_t>& verdicts = verdicts_[rule];
  verdicts.resize(frames_.size());
  return std::ranges::any_of(stack, [&](const Frame* frame) {
    uint8_t& verdict = verdicts[frame->index];
    if (verdict == 0) verdict = mentions(suppression.glob, *frame) ? 2 : 1;
    return verdict == 2;
  });
}

}  // namespace heapledger::analysis
