#include "interposer/transport/feed.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "interposer/threads/thread.h"
#include "interposer/transport/hidden_descriptor.h"

namespace heapledger {
namespace {

constinit uint64_t resident_bytes = 0;

}  // namespace

void measure_resident_bytes() {
  const uint64_t bytes = read_process_status(hidden::process_status.checked()).resident_bytes;
  if (bytes != 0) resident_bytes = bytes;
}

uint64_t last_resident_bytes() { return resident_bytes; }

void Feed::start(uint64_t stream, const std::optional<wire::Hello>& greeting,
                 const wire::Process& description, const Buffer<wire::ModeSet>& modes) {
  sent_peaks_ = {};
  sent_older_bytes_ = {};
  outbox.start(stream, greeting.has_value());
  encoder.start_over();
  if (greeting) outbox.put(*greeting);
  outbox.put(description);
  for (const wire::ModeSet& change : modes) outbox.put(change);
  encoder.put_news();
}

void Feed::put_tick(uint64_t time_us) {
  for (uint32_t heap = 1; heap <= encoder.heaps_sent(); ++heap) {
    const wire::Amount peak = heap == wire::kMallocHeap ? threads::peak() : heaps::peak(heap);
    if (std::exchange(sent_peaks_[heap], peak) != peak) outbox.put(wire::Peak{heap, peak});
    const std::optional<uint64_t> older = heaps::older_bytes_freed(heap);
    if (std::exchange(sent_older_bytes_[heap], older) != older)
      outbox.put(wire::Older{heap, older.has_value(), older.value_or(0)});
  }
  last_tick_us_ = std::max(time_us, last_tick_us_);
  outbox.put(wire::Tick{last_tick_us_, resident_bytes});
  if (resident_bytes > resident_peak_)
    std::tie(resident_peak_, peak_ticks_us_[0]) = std::pair(resident_bytes, last_tick_us_);
}

void Feed::put_update(const std::optional<resident::Account>& memory) {
  constexpr uint64_t kQuietTickInterval = 500 * kMillisecond;
  if (!encoder.put_counters() && !memory && elapsed_us() - last_tick_us_ < kQuietTickInterval)
    return;
  measure_resident_bytes();
  put_tick(elapsed_us());
  if (memory) encoder.put_memory(*memory);
}

void Feed::put_peak(uint32_t heap) {
  if (threads::bytes_in_use() > resident_bytes / 4 || resident_bytes == 0 ||
      heap != wire::kMallocHeap)
    measure_resident_bytes();
  encoder.put_counters();
  put_tick(elapsed_us());
  peak_ticks_us_[heap] = last_tick_us_;
}

void Feed::put_state(const std::optional<ScanResult>& scan, uint64_t time_us) {
  encoder.put_news();
  if (scan) {
    encoder.put_scanned_counters(scan->by_site);
  } else {
    encoder.put_counters();
  }
  measure_resident_bytes();
  put_tick(time_us);
  if (scan) {
    encoder.put_classes(scan->by_site);
    outbox.put(wire::Scan{scan->duration_us});
  }
}

void Feed::put_last_words(const LastWords& words) {
  put_state(words.scan, words.time_us);
  if (words.memory) encoder.put_memory(*words.memory);
  outbox.put(words.end);
}

}  // namespace heapledger
