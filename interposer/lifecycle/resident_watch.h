// Measures the parts of resident memory while the program runs. For the timer thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "interposer/scan/resident.h"

namespace heapledger {

class ResidentWatch {
 public:
  // Empty while little has changed, and for long enough to keep this to a small share of the time.
  // It gives up as soon as `should_stop` is set.
  std::optional<resident::Account> measure_if_due(const std::atomic<uint32_t>& should_stop);
  // Where only /proc/self tells the pages, it opens that for a moment.
  std::optional<resident::Account> measure_now();

 private:
  std::optional<resident::Account> measure(const std::atomic<uint32_t>& should_stop);
  [[nodiscard]] bool is_due() const;

  uint64_t last_us_ = 0;
  uint64_t paid_off_us_ = 0;
  uint64_t resident_bytes_ = 0;
  uint64_t malloc_bytes_ = 0;
};

}  // namespace heapledger
