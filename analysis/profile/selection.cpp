#include "analysis/profile/selection.h"

#include <algorithm>

#include "collector/ledger/identity.h"

namespace heapledger::analysis {
namespace {

bool admits(const auto& list, const auto& item) {
  return list.empty() || std::ranges::find(list, item) != list.end();
}

}  // namespace

bool Selection::takes(const ledger::Process& process) const {
  const uint64_t end_us =
      process.start_unix_us + (process.moments.empty() ? 0 : process.moments.back().time_us);
  return (admits(pids, process.pid) || admits(pids, outer_pid(process))) &&
         process.start_unix_us <= until_unix_us && end_us >= from_unix_us &&
         admits(services, service_name(process)) &&
         std::ranges::includes(labels_of(process), labels);
}

bool Selection::may_take(const ledger::Drops& drops) const {
  constexpr uint64_t kSecond = 1'000'000;
  return (drops.service.empty() || admits(services, drops.service)) &&
         drops.first_start <= until_unix_us / kSecond && drops.last_end >= from_unix_us / kSecond;
}

}  // namespace heapledger::analysis
