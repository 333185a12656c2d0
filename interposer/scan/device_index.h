// The blocks of the CUDA driver and of pools on a device, while the world is stopped. The scan
// never reads them: it only finds the words on the host that lead to them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "interposer/blocks/driver_blocks.h"
#include "interposer/platform/buffer.h"
#include "interposer/scan/mark.h"

namespace heapledger {

class DeviceIndex {
 public:
  struct Item {
    Range bytes;  // For one that has only a handle, they start at that.
    uint32_t site = 0;
    Mark mark = Mark::kUnreached;
    bool is_torchs = false;
    bool is_virtual = false;  // Any address of its reservation stands for it.
  };

  // Whose records a word lies in. An allocator points to all its blocks, which keeps none of them.
  enum class Keeper : uint8_t { kNobody, kDriver, kTorch };
  static Keeper keeper_of_module(uint32_t module);
  static Keeper keeper_of_site(uint32_t site);

  // False if memory is short or a table is not whole.
  bool build();

  [[nodiscard]] std::span<Item> items() const { return {items_.begin(), items_.end()}; }

  // Visits the index of each item that `word` leads to, but not again and again of those that are
  // all reachable.
  void for_each_target(uintptr_t word, FunctionRef<void(uint32_t)> visit) const;

  // A scan before the exit handlers remembers what is not lost. Destructors may then drop those
  // blocks, since the runtime has shut down and would not free them anyway.
  void remember_marks() const;
  // kReachable, kPossible or kUnreached.
  static Mark earlier_mark(const Item& item);

 private:
  struct Key {
    Range range;
    uint32_t item = 0;
    bool is_settled = false;  // It and the equal ones before it lead to reachable items.
  };
  // In one layer, ranges that overlap are equal.
  enum Layer : uint8_t { kAddresses, kReservations, kPools, kHandles, kLayerCount };

  void add(Layer layer, Range key, uint32_t heap, Item item);
  void add_driver_block(const driver_blocks::Block& block, ScratchBuffer<Range>& reservations,
                        ScratchBuffer<driver_blocks::Block>& mappings);

  ScratchBuffer<Item> items_;
  std::array<ScratchBuffer<Key>, kLayerCount> keys_;
};

}  // namespace heapledger
