#include "analysis/profile/holders.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

using wire::HolderKind;

// The one that a report marks, or else shows first. Null if it has none.
const Frame* telling_frame(const ProcessProfile& process, uint32_t node) {
  const Stack stack = process.stack(node);
  if (const Frame* user = user_frame(stack)) return user;
  return stack.empty() ? nullptr : stack[owner_of_bytes(stack).frame];
}

HolderStep step_for(const ProcessProfile& process, const wire::Holder& holder) {
  const ledger::Process& record = *process.record;
  HolderStep step = {holder.kind, ""};
  if (holder.name != 0) {
    step.name = record.names[holder.name];
  } else if (holder.module != 0) {
    step.module = &process.frames->modules().at(module_key(record.modules[holder.module]));
    step.offset = holder.offset;
    const AddressNames* variable = step.module->names->find(offset_of_variable(holder));
    if (variable != nullptr && !variable->calls.empty()) {
      step.name = step.module->functions[variable->calls.back().symbol].name;
    }
  } else if (holder.holding_site != 0) {
    step.site = process.recorded_sites[holder.holding_site].id;
    if (const Frame* frame =
            telling_frame(process, record.sites[holder.holding_site].where.stack)) {
      step.name = frame_title(*frame);
      step.module = frame->module;
      step.is_interpreters =
          process.scope_table()[frame->scope].name == kInterpreter && !frame->is_python();
      if (frame->is_python()) step.place = frame_place(*frame);
    }
  }
  return step;
}

std::string quoted_name(const std::string& name) { return cat("`", truncated(name, 80), "`"); }

std::string maker_phrase(const std::string& function, const std::string& place) {
  if (function.empty()) return "...";
  return place.empty() ? quoted_name(function) : cat(quoted_name(function), " (", place, ")");
}

// What a compiler calls the code that does; the variable says more.
bool initialises_globals(std::string_view function) {
  return function.starts_with("__static_initialization_") || function.starts_with("_GLOBAL__") ||
         function.starts_with("__cxx_global_var_init");
}

std::string variable_phrase(const HolderStep& root, std::string_view kind) {
  if (root.module == nullptr) return root.name.empty() ? cat("a ", kind) : quoted_name(root.name);
  const std::string_view file = base_name(root.module->file->path);
  if (root.name.empty()) return cat("a ", kind, " at ", file, "+0x", hex(root.offset));
  return cat("the ", kind, " ", quoted_name(root.name),
             root.module->scope == kAppScope ? "" : cat(" of ", file));
}

std::string root_phrase(const HolderStep& root) {
  switch (root.kind) {
    case HolderKind::kGlobal:
      return variable_phrase(root, "global");
    case HolderKind::kThreadLocal:
      return variable_phrase(root, "thread-local");
    case HolderKind::kStack:
      return "a thread's stack";
    case HolderKind::kRegister:
      return "a thread's register";
    default:
      return root.name.empty() ? "memory that is not tracked"
                               : "a mapping of " + quoted_name(root.name);
  }
}

}  // namespace

HeldBy holders_of(const ProcessProfile& process, const Site& site) {
  HeldBy held;
  if (!process.is_classified(*site.heap)) return held;
  for (const wire::Holder& holder :
       std::ranges::equal_range(process.record->holders, site.fullest, {}, &wire::Holder::site)) {
    HolderStep step = step_for(process, holder);
    if (held.steps.empty()) {
      held.bytes = holder.bytes;
    } else if (step.site && (step.site == site.id || step.site == held.steps.back().site)) {
      continue;
    }
    held.steps.push_back(std::move(step));
  }
  return held;
}

std::string_view holder_kind_name(HolderKind kind) {
  constexpr std::array<std::string_view, static_cast<size_t>(HolderKind::kCount)> kNames = {
      "global", "thread_local", "mapping", "stack", "register", "block", "other"};
  return kNames[static_cast<size_t>(kind)];
}

std::string held_by_phrase(const ProcessProfile& process, const Site& site) {
  const HeldBy held = holders_of(process, site);
  if (held.steps.empty()) return "";
  // The blocks of one container come from one function. What makes the last is on the stack above.
  std::vector<std::string> through;
  for (const HolderStep& step : std::span(held.steps).subspan(1)) {
    if (!initialises_globals(step.name) && !step.is_interpreters)
      through.push_back(maker_phrase(step.name, step.place));
  }
  through.erase(std::unique(through.begin(), through.end()), through.end());
  const Frame* own = telling_frame(process, site.where.stack);
  if (own != nullptr && !through.empty() &&
      through.back() == maker_phrase(frame_title(*own), own->is_python() ? frame_place(*own) : ""))
    through.pop_back();
  constexpr size_t kMostNames = 4;
  if (through.size() > kMostNames) {
    through.erase(through.begin() + 2, through.end() - 2);
    through[1] = "...";
    through.erase(std::unique(through.begin(), through.end()), through.end());
  }
  // Of a large array, only a part may have been counted as one root.
  const bool is_most = held.bytes >= site.in_classes(kReachable).bytes / 3;
  return cat(is_most ? "" : cat("at least ", format_bytes(held.bytes), " of it "), "held by ",
             root_phrase(held.steps.front()), through.empty() ? "" : ", through ",
             absl::StrJoin(through, ", "));
}

}  // namespace heapledger::analysis
