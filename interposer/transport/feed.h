// The records for one reader, and what that reader has been told so far. Under the stream lock.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "interposer/process/process.h"
#include "interposer/transport/encoder.h"
#include "interposer/transport/outbox.h"

namespace heapledger {

struct ScanResult {
  SiteClasses by_site;
  uint64_t duration_us = 0;
};

struct LastWords {
  wire::End end;
  std::optional<ScanResult> scan;
  std::optional<resident::Account> memory;
  // Taken before the last checks, whose time would look like an idle end of the program's.
  uint64_t time_us = elapsed_us();
};

// For the ticks that follow.
void measure_resident_bytes();
uint64_t last_resident_bytes();

class Feed {
 public:
  explicit constexpr Feed(size_t (*send)()) : outbox(send) {}

  // The reader knows nothing. A collector gets a greeting, and a file does not.
  void start(uint64_t stream, const std::optional<wire::Hello>& greeting,
             const wire::Process& description, const Buffer<wire::ModeSet>& modes);

  // A moment, if anything has changed or the last one is long past.
  void put_update(const std::optional<resident::Account>& memory);
  void put_peak(uint32_t heap);
  void put_state(const std::optional<ScanResult>& scan, uint64_t time_us = elapsed_us());
  void put_last_words(const LastWords& words);

  [[nodiscard]] uint64_t last_tick_us() const { return last_tick_us_; }
  // By heap, and first that of resident memory.
  [[nodiscard]] const auto& peak_ticks_us() const { return peak_ticks_us_; }
  // A reader that is this far behind gets no more than it must have.
  [[nodiscard]] bool is_far_behind() const { return outbox.size() > size_t{4} << 20; }

  Outbox outbox;
  Encoder encoder{outbox};

 private:
  void put_tick(uint64_t time_us);

  uint64_t last_tick_us_ = 0;
  uint64_t resident_peak_ = 0;
  std::array<uint64_t, heaps::kMost + 1> peak_ticks_us_{};
  std::array<wire::Amount, heaps::kMost + 1> sent_peaks_{};
  std::array<std::optional<uint64_t>, heaps::kMost + 1> sent_older_bytes_{};
};

}  // namespace heapledger
