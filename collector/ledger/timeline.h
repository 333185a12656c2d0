// Thins a process's ticks to the bounded timeline that ledger.h describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collector/ledger/ledger.h"

namespace heapledger::ledger {

inline constexpr size_t kMaxMoments = 128;
inline constexpr size_t kCoarseMoments = 32;

// Every tick is a moment until there are too many. From then on the run is cut into equal periods,
// each of which keeps its last tick, and the periods double whenever there are too many again.
//
// Thinning never visits the sites. A sample names its moment by a serial number, which outlives the
// moment: it then stands for the next one that is kept. settle() turns serials into indices.
class Timeline {
 public:
  // Starts the moment of a tick, whose time is not before the last one's.
  void add_tick(const Moment& moment);
  // Notes what `site` has outstanding as of the last tick. Amortised constant time.
  void sample(Site& site) const;
  // Makes the process's moments and samples what ledger.h promises, until the next add_tick.
  void settle(Process& process);

  // Keeps at most kCoarseMoments from now on, and gives the sites' memory back.
  void coarsen(Process& process);
  // How much of the site's memory that would free; 0 afterwards.
  static size_t bytes_for_detail(const Site& site);

 private:
  [[nodiscard]] bool may_drop(size_t index, uint64_t next_time_us) const;
  void thin();
  void drop_hidden_samples(std::vector<Sample>& samples, bool to_indices) const;

  std::vector<Moment> moments_;
  std::vector<uint32_t> serials_;  // Of each moment; rising.
  size_t max_moments_ = kMaxMoments;
  size_t peak_ = 0;
  uint64_t period_us_ = 0;
  bool settled_ = true;
};

}  // namespace heapledger::ledger
