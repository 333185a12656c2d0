#include "analysis/export/weighted_stacks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/export/pprof_writer.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

std::string folded_name(std::string_view name) {
  std::string text = printable(name);
  std::ranges::replace(text, ';', ':');
  return text;
}

}  // namespace

std::vector<WeightedStack> weighted_stacks(const Report& report) {
  const SiteFilter is_listed(report.profile, report.view);
  std::vector<WeightedStack> stacks;
  for (const ProcessProfile& process : report.profile.processes()) {
    for (const Site& site : process.sites) {
      if (!site.heap->is_chosen_by(report.view.heap) || !is_listed(site)) continue;
      stacks.push_back({&process, &site, site.allocated, site.outstanding, {}});
    }
  }
  return stacks;
}

std::vector<WeightedStack> weighted_stacks(const DiffReport& report) {
  std::vector<WeightedStack> stacks;
  for (const SiteChange& change : report.diff.sites) {
    const SiteSum& shown = change.shown();
    if (!change.heap().is_chosen_by(report.view.heap) || !report.is_listed(change)) continue;
    stacks.push_back({shown.process,
                      shown.site,
                      {},
                      change.sums[kNew].outstanding,
                      change.sums[kOld].outstanding});
  }
  return stacks;
}

void write_folded(const std::vector<WeightedStack>& stacks, bool is_diff, Output& out) {
  absl::flat_hash_map<const Frame*, std::string> names;
  Stack stack;
  for (const WeightedStack& weighted : stacks) {
    if (weighted.outstanding.bytes == 0 && weighted.before.bytes == 0) continue;
    weighted.expand(stack);
    out << "[" << folded_name(weighted.scope()) << "]";
    for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
      std::string& name = names[*frame];
      if (name.empty()) name = folded_name(frame_title(**frame));
      out << ";" << name;
    }
    if (is_diff) out << " " << weighted.before.bytes;
    out << " " << weighted.outstanding.bytes << "\n";
  }
}

void write_pprof(const std::vector<WeightedStack>& stacks, const Profile& newest, Output& out) {
  PprofWriter writer(out, "inuse_space");
  uint64_t sample_bytes = 0;
  for (const ledger::Process& process : newest.ledger().processes)
    sample_bytes = std::max(sample_bytes, sample_bytes_of(process));
  if (!newest.processes().empty()) {
    const ledger::Process& first = newest.ledger().processes.front();
    writer.set_time(first.start_unix_us, first.moments.empty() ? 0 : first.moments.back().time_us);
    writer.start(newest.frames(), 0);
  }
  Stack stack;
  for (const WeightedStack& weighted : stacks) {
    PprofLabels labels = {{"scope", weighted.scope()}};
    if (const std::optional<uint32_t> device = weighted.site->heap->device)
      labels.emplace_back("device", cat(*device));
    if (!weighted.process->service.empty())
      labels.emplace_back("service", weighted.process->service);
    const Amount change = {weighted.outstanding.bytes - weighted.before.bytes,
                           weighted.outstanding.blocks - weighted.before.blocks};
    weighted.expand(stack);
    writer.add(stack, {weighted.allocated, change}, labels);
  }
  writer.finish(sample_bytes);
}

}  // namespace heapledger::analysis
