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

std::string_view without_empty_parameters(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with("()") ? 2 : 0));
}

bool matches_function(std::string_view glob, const Frame& frame) {
  const Function& function = *frame.function;
  if (function.symbol.empty()) return glob_match(glob, "???");
  if (glob_match(glob, function.symbol)) return true;
  // Valgrind wants a mangled name, but people copy what it prints.
  if ((glob.find("::") != std::string_view::npos || glob.ends_with(')')) &&
      (glob_match(glob, function.demangled) ||
       glob_match(without_empty_parameters(glob), function.name))) {
    return true;
  }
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
  if (glob_match(glob, module.path) ||
      (glob.find('/') == std::string_view::npos && glob_match(glob, name)))
    return true;
  const auto without_usr = [](std::string_view path) {
    return path.substr(path.starts_with("/usr/lib") ? 4 : 0);
  };
  return glob_match(without_usr(glob), without_usr(module.path));
}

bool matches_frame(const FramePattern& pattern, const Frame& frame) {
  if (pattern.kind == Kind::kFunction) return matches_function(pattern.glob, frame);
  if (pattern.kind == Kind::kSource) {
    return glob_match(base_name(pattern.glob),
                      frame.file.empty() ? "???" : base_name(frame.file)) &&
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

// LeakSanitizer's stacks seldom reach below main, so its rules for libc do not mean the frames
// there.
bool mentions(std::string_view glob, const Stack& stack) {
  const auto matches = [&](std::string_view text) {
    return !text.empty() && glob_match(glob, text, QuestionMark::kLiteral);
  };
  const auto is_below_main = [](const Frame* frame) {
    return frame->role == FrameRole::kSystem || frame->function->symbol == "_start";
  };
  const auto last = std::find_if_not(stack.rbegin(), stack.rend(), is_below_main);
  const size_t own_frames = last == stack.rend() ? stack.size() : stack.rend() - last;
  const bool names_a_call = glob.find("()") != std::string_view::npos;
  for (size_t position = 0; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (matches(frame.function->demangled) ||
        (names_a_call && matches(frame.function->name + "()")) ||
        (position < own_frames && (matches(frame.module->file->path) || matches(frame.file)))) {
      return true;
    }
  }
  return false;
}

std::string_view allocator_as_sanitizers_show(wire::Entry entry) {
  return entry == wire::Entry::kNew        ? "operator new(unsigned long)"
         : entry == wire::Entry::kNewArray ? "operator new[](unsigned long)"
                                           : allocator_symbols(entry)[0];
}

// Texts that some frame of every matching stack has in a name or a path.
std::vector<std::string_view> needed_literals(const Suppression& rule) {
  std::vector<std::string_view> literals;
  if (rule.kind == Suppression::Kind::kAnyFrame)
    literals.push_back(
        longest_literal(std::string_view(rule.glob).substr(0, rule.glob.find("()"))));
  for (const FramePattern& pattern : rule.frames) {
    if (names_interpreters_loop(pattern)) break;
    const std::string_view glob = pattern.glob;
    const bool may_be_allocator =
        glob.find("alloc") != glob.npos || glob.find("align") != glob.npos;
    if (pattern.kind != Kind::kFunction || &pattern == &rule.frames.front() || may_be_allocator ||
        rule.frames.front().kind == Kind::kAnyFrames || glob == "UnknownInlinedFun") {
      continue;
    }
    literals.push_back(
        longest_literal(without_alias_prefix(glob.substr(0, glob.find_first_of("<(@")))));
  }
  std::erase(literals, "");
  return literals;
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
    : rules_(rules), frames_(frames), candidates_by_frame_(rules.empty() ? 0 : frames.size()) {
  for (uint32_t number = 0; number < rules.size(); ++number) {
    uses_.emplace_back().rule = &rules[number];
    const std::vector<std::string_view> literals = needed_literals(rules[number]);
    literals.empty() ? unindexed_.push_back(number) : index_.add(number, literals);
  }
}

std::span<const uint32_t> Suppressor::candidates_for(const Stack& stack, wire::Entry entry) {
  if (rules_.empty()) return {};
  candidates_ = unindexed_;
  index_.find(allocator_as_sanitizers_show(entry), candidates_);
  for (const Frame* frame : stack) {
    std::optional<std::vector<uint32_t>>& known = candidates_by_frame_[frame->index];
    if (!known) {
      const Function& function = *frame->function;
      known.emplace();
      for (const std::string_view text : std::initializer_list<std::string_view>{
               function.symbol, function.demangled, function.name, frame->file,
               frame->module->file->path}) {
        index_.find(text, *known);
      }
      std::ranges::sort(*known);
      known->erase(std::unique(known->begin(), known->end()), known->end());
    }
    candidates_.insert(candidates_.end(), known->begin(), known->end());
  }
  std::ranges::sort(candidates_, {}, [this](uint32_t rule) {
    return std::pair(rules_[rule].ceiling.has_value(), rule);
  });
  return {candidates_.begin(), std::unique(candidates_.begin(), candidates_.end())};
}

RulesByClass Suppressor::for_site(const Stack& stack, wire::Entry entry, ScopeNames scopes) {
  RulesByClass found{};
  uint8_t open = kAllClasses;
  for (const uint32_t rule : candidates_for(stack, entry)) {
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
  for (const uint32_t rule : candidates_for(stack, entry)) {
    if (rules_[rule].kind == Suppression::Kind::kFreeStack && matches(rule, stack, entry, {scope}))
      return &rules_[rule];
  }
  return nullptr;
}

uint64_t load_of(const ProcessProfile& process, const Site& site, uint8_t classes) {
  const uint8_t of_growth = site.in_classes(kSurelyLost).blocks != 0 ? kDefinite : kReachable;
  return std::max(amount_in(process, site, classes).bytes,
                  (classes & of_growth) != 0 ? site.growth.gained_bytes : 0);
}

std::map<const Suppression*, uint64_t> enforce_ceilings(ProcessProfile& process) {
  const auto for_each_limited_rule = [](const Site& site, auto&& visit) {
    if (site.suppressed_classes == 0) return;
    uint8_t left = site.suppressed_classes;
    for (const Suppression* rule : *site.rules) {
      const uint8_t classes =
          left & classes_where(site, [&](const Suppression* other) { return other == rule; });
      if (rule == nullptr || classes == 0) continue;
      left &= ~classes;
      if (rule->ceiling) visit(rule, classes);
    }
    // The rest are orphans.
    if (left != 0 && site.suppression != nullptr && site.suppression->ceiling)
      visit(site.suppression, left);
  };
  std::map<const Suppression*, uint64_t> loads;
  for (const Site& site : process.sites) {
    for_each_limited_rule(site, [&](const Suppression* rule, uint8_t classes) {
      loads[rule] += load_of(process, site, classes);
    });
  }
  for (const Finding& finding : process.findings) {
    if (finding.suppression != nullptr && finding.suppression->ceiling)
      loads[finding.suppression] += finding.count;
  }
  std::erase_if(loads, [](const auto& item) { return item.second <= item.first->ceiling; });
  if (loads.empty()) return loads;
  for (Site& site : process.sites) {
    uint8_t kept = site.suppressed_classes;
    for_each_limited_rule(site, [&](const Suppression* rule, uint8_t classes) {
      if (loads.contains(rule)) kept &= ~classes;
    });
    if (std::exchange(site.suppressed_classes, kept) != kept)
      site.suppressed = amount_in(process, site, kept);
    if (loads.contains(site.suppression)) site.suppression = nullptr;
  }
  for (Finding& finding : process.findings) {
    if (loads.contains(finding.suppression)) finding.suppression = nullptr;
  }
  return loads;
}

void apply_rules(const ProcessProfile& process, Site& site) {
  site.suppressed_classes =
      classes_where(site, [](const Suppression* rule) { return rule != nullptr; });
  if (site.suppressed_classes != 0)
    site.suppressed = amount_in(process, site, site.suppressed_classes);
}

void Suppressor::count_uses(ProcessProfile& process) {
  if (rules_.empty()) return;
  for (const auto& [rule, load] : enforce_ceilings(process))
    use_of(rule).excess = std::max(use_of(rule).excess, load);
  for (Site& site : process.sites) {
    const Suppression* as_orphan = site.suppression;
    RulesByClass in_order = *site.rules;
    std::ranges::sort(in_order, std::greater());
    uint8_t live = live_classes(process, site) & site.suppressed_classes;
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
  return glob_match(suppression.glob, allocator_as_sanitizers_show(entry),
                    QuestionMark::kLiteral) ||
         mentions(suppression.glob, stack);
}

}  // namespace heapledger::analysis
