// The leak scan's result for each site. Few sites have lost blocks, so only those take room for all
// four classes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/platform/buffer.h"

namespace heapledger {

inline wire::Amount total_of(const wire::Classes& classes) {
  wire::Amount total = classes.definitely_lost;
  total += classes.indirectly_lost;
  total += classes.possibly_lost;
  return total += classes.still_reachable;
}

// Sites are counted from sites::first_own(), which is 0 here.
class SiteClasses {
 public:
  // Makes all amounts zero. False when out of memory.
  bool reset(size_t site_count) {
    reachable_.zero_all();
    places_in_lost_.zero_all();
    lost_.release();
    holders.release();
    return places_in_lost_.extend_table(site_count) && reachable_.extend_table(site_count);
  }

  [[nodiscard]] size_t size() const { return reachable_.size(); }
  // Whether memory ran out, so that something is missing.
  [[nodiscard]] bool failed() const { return lost_.failed(); }

  void add(size_t site, wire::Amount wire::Classes::*kind, wire::Amount amount) {
    if (kind == &wire::Classes::still_reachable) {
      reachable_[site] += amount;
      return;
    }
    if (places_in_lost_[site] == 0) {
      lost_.push_back({});
      if (failed()) return;
      places_in_lost_[site] = static_cast<uint32_t>(lost_.size());
    }
    lost_[places_in_lost_[site] - 1].*kind += amount;
  }

  // Definitely or indirectly, at all sites.
  [[nodiscard]] uint64_t lost_bytes() const {
    uint64_t bytes = 0;
    for (const wire::Classes& site : lost_)
      bytes += site.definitely_lost.bytes + site.indirectly_lost.bytes;
    return bytes;
  }

  // All zeros for a site beyond size(). The record's own site number is not set.
  [[nodiscard]] wire::Classes of(size_t site) const {
    if (site >= size()) return {};
    const uint32_t place = places_in_lost_[site];
    wire::Classes classes = place != 0 ? lost_[place - 1] : wire::Classes{};
    classes.still_reachable = reachable_[site];
    return classes;
  }

  // With the numbers of accounts/site_table.h.
  Buffer<wire::Holder> holders;

 private:
  Buffer<wire::Amount> reachable_;
  Buffer<uint32_t> places_in_lost_;  // From 1.
  Buffer<wire::Classes> lost_;
};

}  // namespace heapledger
