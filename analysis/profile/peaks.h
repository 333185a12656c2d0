// Who held the bytes when a heap, or resident memory, was at its highest.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/profile/summary.h"

namespace heapledger::analysis {

struct Peak {
  const Heap* heap = nullptr;  // Null for resident memory.
  uint64_t bytes = 0;
  uint64_t time_us = 0;
  const ProcessProfile* process = nullptr;  // The one whose peak is the highest.
  // Both from the largest. For resident memory, of the host's heaps that lie within no other.
  std::vector<Total> scopes{};
  // By scope, the line of the user's code and the operator. Only of a heap.
  std::vector<Total> owners{};

  // "malloc heap", "resident memory"
  [[nodiscard]] std::string title() const;
};

// Fills in all but the first two members, for any moment.
void find_owners(const Profile& profile, const View& view, const ProcessProfile& process,
                 size_t moment, Peak& peak);

// One for each heap of the view that ever held anything, and then resident memory's.
std::vector<Peak> find_peaks(const Profile& profile, const View& view);

// "196.1 MiB in PyTorch, 21.2 MiB in Python and 4 others"
std::string peak_scopes(const Peak& peak);

}  // namespace heapledger::analysis
