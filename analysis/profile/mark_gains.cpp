#include "analysis/profile/mark_gains.h"

#include <algorithm>

#include "analysis/base/text.h"

namespace heapledger::analysis {

// Backwards in time, the lowest level so far is what has lasted from that moment on.
void MarkGains::add(const ProcessProfile& process, const Site& site, uint64_t most_bytes) {
  const std::vector<ledger::Mark>& marks = process.record->marks;
  if (marks.size() < 2) return;
  uint64_t lasting = sample_at(site.timeline, marks.back().moment).outstanding.bytes;
  for (auto sample = site.timeline.rbegin(); sample != site.timeline.rend(); ++sample) {
    if (sample->moment > marks.back().moment) continue;
    auto next_mark = std::ranges::lower_bound(marks, sample->moment, {}, &ledger::Mark::moment);
    while (next_mark != marks.begin() && wire::is_incident(next_mark[-1].name)) --next_mark;
    if (next_mark == marks.begin() || most_bytes == 0) return;
    const uint64_t before = sample + 1 == site.timeline.rend() ? 0 : sample[1].outstanding.bytes;
    const uint64_t gain = std::min(lasting - std::min(lasting, before), most_bytes);
    if (gain != 0) bytes_[next_mark[-1].name] += gain;
    most_bytes -= gain;
    lasting = std::min(lasting, before);
  }
}

std::vector<MarkGains::Gain> MarkGains::from_largest() const {
  std::vector<Gain> gains;
  gains.reserve(bytes_.size());
  for (const auto& [mark, bytes] : bytes_) gains.push_back({mark, bytes});
  std::ranges::stable_sort(gains, std::greater(), &Gain::bytes);
  return gains;
}

std::string gained_during_phrase(const MarkGains& gains) {
  std::vector<std::string> phrases;
  for (const auto& [mark, bytes] : gains.from_largest())
    phrases.push_back(cat("\"", mark, "\" (", format_bytes(bytes), ")"));
  return phrases.empty() ? "" : "gained during " + first_few(phrases, 3);
}

}  // namespace heapledger::analysis
