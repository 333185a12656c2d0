#include "interposer/scan/python_exit.h"

#include <algorithm>
#include <array>

#include "interposer/platform/text.h"
#include "interposer/process/notes.h"

namespace heapledger::python_exit {
namespace {

constinit bool is_past_shutdown = false;
// An address alone may be used again.
using Identity = std::array<uint64_t, 2>;
constinit Buffer<Identity> lost;  // Sorted.
constinit Buffer<wire::Holder> earlier_paths;

Identity identity_of(const Nodes& nodes, Nodes::Node node) {
  const auto facts = nodes.describe(node);
  return {nodes.start_of(node), facts ? facts->site : 0};
}

}  // namespace

void remember_lost(const Nodes& nodes) {
  lost.release();
  nodes.for_each([&](Nodes::Node node) {
    const Mark mark = nodes.mark_of(node);
    if ((mark == Mark::kUnreached || mark == Mark::kIndirect) && nodes.is_pythons(node))
      lost.push_back(identity_of(nodes, node));
  });
  std::ranges::sort(lost);
  is_past_shutdown = true;
  if (lost.failed()) stop_judging("memory was short");
}

void remember_holders(const Buffer<wire::Holder>& paths) {
  earlier_paths.release();
  for (const wire::Holder& step : paths) earlier_paths.push_back(step);
  if (earlier_paths.failed()) earlier_paths.release();
}

void stop_judging(std::string_view reason) {
  is_past_shutdown = true;
  earlier_paths.release();
  Text<256> text;
  text << "Python objects that were lost may have been missed, because " << reason << ".";
  notes::add(wire::NoteKind::kOther, text.view());
}

bool applies() { return is_past_shutdown; }

bool forgives(const Nodes& nodes, Nodes::Node node) {
  return is_past_shutdown && !std::ranges::binary_search(lost, identity_of(nodes, node));
}

bool knows_holders() { return !earlier_paths.empty(); }

void add_holders_to(Buffer<wire::Holder>& paths) {
  if (earlier_paths.empty()) return;
  // Only a path's first step has bytes.
  ScratchBuffer<std::array<uint64_t, 2>> bytes_by_site;
  const std::array<const Buffer<wire::Holder>*, 2> sources = {&earlier_paths, &paths};
  for (size_t source = 0; source < sources.size(); ++source) {
    for (const wire::Holder& step : *sources[source]) {
      if (step.site >= bytes_by_site.size() && !bytes_by_site.resize(step.site + 1)) return;
      bytes_by_site[step.site][source] +=
          step.bytes + (step.kind != wire::HolderKind::kBlock ? 1 : 0);
    }
  }
  const auto was_better = [&](const wire::Holder& step) {
    return bytes_by_site[step.site][0] >= bytes_by_site[step.site][1];
  };
  paths.resize(std::ranges::remove_if(paths, was_better).begin() - paths.begin());
  for (const wire::Holder& step : earlier_paths) {
    if (was_better(step)) paths.push_back(step);
  }
  if (paths.failed()) paths.release();
}

}  // namespace heapledger::python_exit
