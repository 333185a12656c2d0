#include "interposer/scan/leak_scan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "interposer/accounts/sampling.h"
#include "interposer/blocks/mappings.h"
#include "interposer/process/attachment.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/scan/marker.h"
#include "interposer/scan/python_exit.h"
#include "interposer/scan/roots.h"
#include "interposer/threads/sites.h"
#include "interposer/threads/thread.h"

namespace heapledger {
namespace {

wire::Amount wire::Classes::*class_for(Mark mark) {
  switch (mark) {
    case Mark::kReachable:
    case Mark::kExempt:
      return &wire::Classes::still_reachable;
    case Mark::kPossible:
      return &wire::Classes::possibly_lost;
    case Mark::kIndirect:
      return &wire::Classes::indirectly_lost;
    default:
      return &wire::Classes::definitely_lost;
  }
}

// Also clears the marks, since other threads may free blocks yet.
void tally(const Nodes& nodes, SiteClasses& by_site) {
  const auto add = [&](Nodes::Node node) {
    const auto facts = nodes.describe(node);
    const size_t index = facts ? size_t{facts->site} - sites::first_own() : SIZE_MAX;
    const Mark mark = nodes.mark_of(node);
    if (index < by_site.size()) {
      by_site.add(index, class_for(mark),
                  sampling::weight_of(facts->bytes.size(), facts->counting).amount);
    }
    if (mark != Mark::kExempt) nodes.set_mark(node, Mark::kUnreached);
  };
  nodes.for_each(add, shadow::Reading::kHeaders);
}

void name_python_variables(PythonVariables& variables, Buffer<wire::Holder>& paths) {
  for (wire::Holder& step : paths) {
    if (step.name == Holders::kPythonVariable)
      step.name = variables.name_of(static_cast<uint32_t>(std::exchange(step.offset, 0)));
  }
}

}  // namespace

std::string_view why_scan_is_impossible() {
  const bool misaligns = options().guard_side == wire::GuardSide::kExact;
  return misaligns ? "--guard-side=exact misaligns blocks" : "";
}

LeakScan scan_for_leaks(AddressSpace& space, const ThreadState& self, Occasion occasion) {
  const uint64_t start = clock_us();
  LeakScan result;
  if (space.regions().empty()) result.failure = "its mappings cannot be read from /proc";
  for (const AddressSpace::Region& region : space.regions()) {
    if (may_hold_pointers(region) && space.is_too_sparse(region)) {
      result.failure = "the kernel does not say which pages of a huge mapping are in use";
    }
  }
  if (!result.failure.empty()) return result;
  space.open_sealed_regions();
  Nodes nodes;
  Holders holders;
  PythonGraph python(space, nodes, occasion == Occasion::kPythonEnds);
  PythonVariables variables(nodes, python);
  const python::Stage stage = python::interpreter.stage;
  Marker marker(space, nodes, holders, stage >= python::Stage::kRunning ? &python : nullptr);
  static constinit SiteClasses by_site;
  const bool is_indexed = nodes.build();
  if (is_indexed && (stage == python::Stage::kRunning || occasion == Occasion::kPythonEnds))
    marker.add_variables(variables);
  const auto add_root = [&](const Root& root) { marker.add_root(root); };
  const bool is_marked = is_indexed && for_each_root(space, nodes.with_headers(), self, add_root) &&
                         marker.finish() && by_site.reset(sites::last() + 1 - sites::first_own());
  if (is_marked && occasion == Occasion::kPythonEnds) python_exit::remember_lost(nodes);
  if (is_marked && occasion != Occasion::kAny) nodes.on_devices().remember_marks();
  tally(nodes, by_site);
  const bool is_complete = is_marked && !by_site.failed();
  if (!is_complete)
    result.failure = "there was not enough memory, or a thread was stuck in heapledger";
  if (is_complete && (sampling::has_run() || attachment::is_late())) {
    Text<256> text;
    text << "The leak scan had to take all " << (attachment::is_late() ? "older" : "unsampled")
         << " memory, free or not, for a root. What it calls lost is lost, but some of what it "
            "calls reachable may be lost too.";
    notes::add(wire::NoteKind::kOther, text.view());
  }
  if (is_complete && std::ranges::any_of(space.regions(), [&](const AddressSpace::Region& region) {
        return may_hold_pointers(region) && space.passes_over_data(region);
      })) {
    notes::add(wire::NoteKind::kOther,
               "The leak scan did not read the pages of a large shared mapping that were not in "
               "memory. A block whose only pointer lies there is called lost.");
  }
  if (is_complete) {
    holders.list_paths(by_site.holders);
    name_python_variables(variables, by_site.holders);
    occasion == Occasion::kPythonEnds ? python_exit::remember_holders(by_site.holders)
                                      : python_exit::add_holders_to(by_site.holders);
  }
  result.by_site = by_site;
  result.duration_us = clock_us() - start;
  return result;
}

}  // namespace heapledger
