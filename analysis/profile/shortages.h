// Requests that failed for want of memory, and who held it then.
#pragma once

#include <string>
#include <vector>

#include "analysis/profile/peaks.h"

namespace heapledger::analysis {

// The heaps that draw on the same memory as the request, from the fullest. Empty if they held
// nothing, or the moment was not recorded.
std::vector<Peak> heaps_during(const Profile& profile, const Shortage& shortage);

struct ShortageOwner {
  const Peak* heap = nullptr;
  const Total* owner = nullptr;
};

// The owners in those heaps that are worth a stack, from the largest. A pool's blocks stand for its
// chunks.
std::vector<ShortageOwner> largest_owners(const std::vector<Peak>& heaps);

// "Out of memory: a request for 2 GiB failed in the cuda heap on device 0"
std::string shortage_headline(const Shortage& shortage);

// "The cuda heap on device 0 held 7 GiB then: 6 GiB in PyTorch and 1 GiB in app."
std::string held_then_sentence(const Peak& heap);

}  // namespace heapledger::analysis
