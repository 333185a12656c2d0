// Thins a process's ticks to the bounded timeline that ledger.h describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collector/ledger/ledger.h"
#include "collector/wire/spacing.h"

namespace heapledger::ledger {

// Each mark, and each heap beyond the standard ones, makes room for one more.
inline constexpr size_t kMaxMoments = 128;
inline constexpr size_t kCoarseMoments = 32;

// Every tick is a moment until there are too many. From then on those go that leave the narrowest
// gaps, as wire::spacing measures them.
//
// Thinning never visits the sites. A sample or mark names its moment by a serial number, which
// outlives the moment: it then stands for the next one that is kept. settle() turns serials into
// indices.
class Timeline {
 public:
  // Starts the moment of a tick, whose time is not before the last one's. `totals` are by heap.
  void add_tick(const Moment& moment, std::span<const Totals> totals);
  // Appends a moment of a stored timeline, without thinning. False if there is no room.
  bool restore(const Moment& moment, std::span<const Totals> totals);
  // Keeps the last moment for good, and returns its serial number.
  uint32_t mark();
  // Notes an amount as of the last tick. Amortised constant time.
  void sample(Samples& samples, const Amount& amount, float error) const;
  // Gives the last moment this measurement.
  void set_memory(const wire::Memory& memory);
  // Makes the process's moments and samples what ledger.h promises, until the next add_tick.
  void settle(Process& process);

  // Keeps at most kCoarseMoments from now on, and gives the sites' memory back.
  void coarsen(Process& process);
  // About how much of the site's memory that would free; 0 afterwards.
  [[nodiscard]] size_t bytes_for_detail(const Site& site) const;

  [[nodiscard]] size_t size() const { return kept_.size(); }
  [[nodiscard]] size_t footprint() const {
    return kept_.size() * (sizeof(Kept) + peaks_.size() * sizeof(Totals));
  }

 private:
  struct Kept {
    Moment moment;
    uint64_t allocations = 0;
    uint32_t serial = 0;  // Rising.
    bool is_marked = false;
    std::vector<Totals> totals;  // Lacks the heaps that were declared later.

    [[nodiscard]] wire::Progress progress() const { return {moment.time_us, allocations}; }
  };
  struct Peak {
    uint64_t bytes = 0;  // No moment is kept for a heap that never held any.
    uint32_t serial = 0;
  };

  void append(const Moment& moment, std::span<const Totals> totals);
  [[nodiscard]] size_t extra_moments() const;
  // What dropping a moment between two others would leave. Infinite for one that has to stay.
  [[nodiscard]] double gap_without(size_t index) const;
  void thin();
  [[nodiscard]] size_t index_of(uint32_t serial) const;
  void drop_hidden_samples(Samples& packed, bool to_indices) const;

  std::vector<Kept> kept_;
  std::vector<Peak> peaks_;  // By heap; the first is that of resident memory.
  size_t marks_ = 0;
  size_t max_moments_ = kMaxMoments;
  double widest_gap_ = 0;  // That the last thinning made.
  bool settled_ = true;
};

}  // namespace heapledger::ledger
