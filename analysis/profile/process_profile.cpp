#include "analysis/profile/process_profile.h"

#include <algorithm>
#include <tuple>

#include "analysis/base/text.h"
#include "collector/ledger/identity.h"

namespace heapledger::analysis {

Usage& Usage::operator+=(const Usage& other) {
  allocated += other.allocated;
  outstanding += other.outstanding;
  suppressed += other.suppressed;
  measured_bytes += other.measured_bytes;
  resident_bytes += other.resident_bytes;
  allocated_variance += other.allocated_variance;
  outstanding_variance += other.outstanding_variance;
  for (size_t index = 0; index < classes.size(); ++index) classes[index] += other.classes[index];
  return *this;
}

Amount Usage::in_classes(uint8_t set) const {
  Amount sum;
  for (size_t index = 0; index < classes.size(); ++index) {
    if ((set >> index & 1) != 0) sum += classes[index];
  }
  return sum;
}

double Usage::variance_in(const Amount& part) const {
  if (part.bytes >= outstanding.bytes) return outstanding_variance;
  return outstanding_variance * static_cast<double>(part.bytes) /
         static_cast<double>(outstanding.bytes);
}

std::string_view finding_name(wire::FindingKind kind) {
  constexpr std::array<std::string_view, static_cast<size_t>(wire::FindingKind::kCount)> kNames = {
      "overflow",     "underflow",       "use_after_free", "double_free",
      "invalid_free", "mismatched_free", "crash",          "other"};
  return kNames[static_cast<size_t>(kind)];
}

Total& Total::operator+=(const Total& other) {
  if (heap == nullptr) {
    heap = other.heap;
    scope = other.scope;
  }
  if (site == nullptr) site = other.site;
  Usage::operator+=(other);
  inferred |= other.inferred;
  site_count += other.site_count;
  inclusive += other.inclusive;
  if (other.peak.bytes > peak.bytes) {
    peak = other.peak;
    peak_variance = other.peak_variance;
  }
  footprint = std::max(footprint, other.footprint);
  lost += other.lost;
  possibly_lost += other.possibly_lost;
  unscanned_bytes += other.unscanned_bytes;
  bytes_per_second += other.bytes_per_second;
  gained_bytes += other.gained_bytes;
  doubtful_bytes += other.doubtful_bytes;
  has_unknown_trend |= other.has_unknown_trend;
  return *this;
}

std::string ProcessProfile::name() const {
  return service.empty() ? program_name(*record) : service;
}

std::string ProcessProfile::label() const {
  const std::string container = service.empty() ? "" : container_name(*record);
  if (container.empty()) return cat(name(), " (pid ", record->pid, ")");
  return cat(name(), " (pid ", outer_pid(*record),
             service.ends_with(container) ? "" : ", container " + container, ")");
}

uint64_t start_us_of(const ProcessProfile& process) {
  return std::max(process.record->start_unix_us, process.root->start_unix_us) -
         process.root->start_unix_us;
}

bool holds_more(const Usage& left, const Usage& right) {
  return std::tie(left.outstanding.bytes, left.outstanding.blocks, left.allocated.bytes) >
         std::tie(right.outstanding.bytes, right.outstanding.blocks, right.allocated.bytes);
}

size_t moment_of_peak(const ledger::Heap& heap) {
  const auto bytes = [](const ledger::Totals& then) { return then.outstanding.bytes; };
  return std::ranges::max_element(heap.timeline, {}, bytes) - heap.timeline.begin();
}

ledger::Sample sample_at(std::span<const ledger::Sample> timeline, size_t moment) {
  const auto after = std::ranges::upper_bound(timeline, moment, {}, &ledger::Sample::moment);
  return moment == kNoMoment || after == timeline.begin() ? ledger::Sample() : after[-1];
}

}  // namespace heapledger::analysis
