// Describing a stack in ways that survive a rebuild, from the most exact to the loosest.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "analysis/profile/profile.h"

namespace heapledger::analysis {

enum Side : uint8_t { kOld, kNew };

template <class T>
using BySide = std::array<T, 2>;

// No key holds a path, a line number or a library's file name. "Shared" names and fingerprints are
// those that both runs have; the others were inlined, renamed or stripped on one side.
enum KeyLevel : uint8_t {
  kEveryFrame,    // Its name, or else its fingerprint, or else its address.
  kSharedFrames,  // Shared names and fingerprints.
  kSharedNames,
  kBothEnds,    // The scope, the innermost shared name and the user's function.
  kEntryPoint,  // The scope, the function by which it was entered and the user's function.
  kInnerEnd,    // The scope and the innermost shared name.
};

class StackKeys {
 public:
  explicit StackKeys(const BySide<const Profile*>& profiles);

  [[nodiscard]] uint64_t key(KeyLevel level, Side side, const Stack& stack,
                             const Owner& owner) const;

  // Hashes of the stack's function names, from the owner outwards.
  [[nodiscard]] std::vector<uint64_t> names(Side side, const Stack& stack,
                                            const Owner& owner) const;

 private:
  struct Marks {
    uint64_t name = 0;  // 0 for a nameless frame.
    uint64_t exact = 0;
    uint64_t shared_name = 0;
    uint64_t shared_print = 0;
    bool is_scheduler = false;
  };

  template <class Visit>
  void for_each_mark(Side side, const Stack& stack, const Owner& owner, Visit visit) const;

  BySide<std::vector<Marks>> marks_;  // By frame.
};

}  // namespace heapledger::analysis
