#include "analysis/live/departures.h"

#include <algorithm>
#include <climits>

#include "analysis/profile/rollup.h"
#include "collector/ledger/identity.h"

namespace heapledger::analysis {

Glance Glance::of_names(const SessionState& state, const server::Client& client) {
  const ledger::Process& record = state.decoder.process();
  Glance glance;
  glance.client = client;
  glance.pid = state.shown_pid();
  glance.program = program_name(record).substr(0, NAME_MAX);
  glance.service = service_name(record);
  glance.container = container_name(record);
  return glance;
}

Glance Glance::of(const LiveView& view, const server::Client& client) {
  const ProcessProfile& process = view.process;
  Glance glance = of_names(view.state, client);
  glance.resident_bytes = view.state.decoder.now().resident_bytes;
  glance.last_heard = view.state.last_heard;
  glance.bytes_per_second = counted_growth_of(process);
  glance.has_unknown_trend = process.main_heap().growth.trend == Trend::kUnknown ||
                             process.main_heap().growth.missable_bytes_per_second != 0;
  for (const HeapTotal& total : process.heaps)
    glance.outstanding_bytes += total.heap->within.empty() ? total.outstanding.bytes : 0;
  for (const Finding& finding : process.findings)
    glance.findings += finding.suppression == nullptr ? finding.count : 0;
  return glance;
}

void Departures::add(Glance glance) {
  constexpr size_t kMostDepartures = 200;
  const std::lock_guard lock(mutex_);
  std::erase_if(glances_, [&](const Glance& other) {
    return other.client.stream == glance.client.stream &&
           other.client.owner() == glance.client.owner();
  });
  glances_.push_back(std::move(glance));
  if (glances_.size() <= kMostDepartures) return;
  const auto dull = std::ranges::find(glances_, true, &Glance::has_ended_well);
  glances_.erase(dull == glances_.end() ? glances_.begin() : dull);
}

std::vector<Glance> Departures::list() const {
  const std::lock_guard lock(mutex_);
  return {glances_.rbegin(), glances_.rend()};
}

}  // namespace heapledger::analysis
