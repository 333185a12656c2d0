// The heaps that processes declare, in a form that can be compared between processes and runs.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

struct Heap {
  enum class Role : uint8_t {
    kMain,      // What a figure is about if it names no heap.
    kMappings,  // The other one that every process has.
    kFurther,
  };

  static constexpr uint32_t kMainNumber = wire::kMallocHeap;

  // The heap that `process` gave that number.
  static Heap of(const ledger::Process& process, uint32_t number);

  [[nodiscard]] bool is_main() const { return role == Role::kMain; }
  [[nodiscard]] bool is_standard() const { return role != Role::kFurther; }
  // Ignores case.
  [[nodiscard]] bool is_called(std::string_view typed) const;
  // Whether an output that has room for one heap shows this one. `typed` may be empty.
  [[nodiscard]] bool is_chosen_by(std::string_view typed) const {
    return typed.empty() ? is_main() : is_called(typed);
  }
  // "tbb heap", "cuda heap on device 0"
  [[nodiscard]] std::string title() const;
  // "TBB (mmap heap)", or only "TBB" in the main heap.
  [[nodiscard]] std::string label(std::string_view owner) const;

  std::strong_ordering operator<=>(const Heap&) const = default;

  Role role = Role::kMain;
  std::string name;
  std::optional<uint32_t> device;
  std::string within;     // The heap whose blocks hold this one's; may be empty.
  std::string outermost;  // Where following `within` ends, after `depth` steps.
  uint32_t depth = 0;
  bool can_be_scanned = false;
  bool is_measured = false;  // By NVML, so its one site has no stack of the program's.
};

// Adds up a figure over heaps without adding a pool's blocks to its chunks: of heaps that lie
// within one another, only the larger figure counts.
template <class Number>
class SumOverHeaps {
 public:
  void add(const Heap& heap, Number figure) {
    if (figure != 0) by_depth_[heap.outermost][heap.depth] += figure;
  }

  [[nodiscard]] Number total() const {
    Number sum = 0;
    for (const auto& [outermost, figures] : by_depth_) {
      Number largest = 0;
      for (const auto& [depth, figure] : figures) largest = std::max(largest, figure);
      sum += largest;
    }
    return sum;
  }

 private:
  std::map<std::string, std::map<uint32_t, Number>> by_depth_;
};

// The same for `items`, whose `heap` points to theirs.
uint64_t sum_over_heaps(const auto& items, auto&& figure_of) {
  SumOverHeaps<uint64_t> sum;
  for (const auto& item : items) sum.add(*item.heap, figure_of(item));
  return sum.total();
}

}  // namespace heapledger::analysis
