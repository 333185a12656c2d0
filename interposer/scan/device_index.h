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
    bool is_registered = false;  // It lies in memory of the program's own.
    bool is_virtual = false;     // Any address of its reservation stands for it.
  };

  // Whose records a word lies in. An allocator points to all its blocks, which keeps none of them.
  enum class Keeper : uint8_t { kNobody, kDriver, kTorch };
  static Keeper keeper_of_module(uint32_t module);
  static Keeper keeper_of_site(uint32_t site);

  // False if memory is short or a table is not whole.
  bool build();

  [[nodiscard]] std::span<Item> items() const { return {items_.begin(), items_.end()}; }

  // Visits the index of each item that `word` leads to, unless it is in the `keeper`'s records. A
  // reservation's many items are visited once for each mark that is passed on.
  void for_each_target(uintptr_t word, Mark passed_on, FunctionRef<Keeper()> keeper,
                       FunctionRef<void(uint32_t)> visit) const;

  [[nodiscard]] bool is_registered(uintptr_t address) const {
    return has_registered_ && search_registered(address);
  }

  // The scans before Python's shutdown and before the exit handlers remember what is not lost.
  // Destructors may then drop those blocks, since the runtime would refuse to free them by then.
  void remember_marks() const;
  // When there could be no such scan.
  static void stop_judging();
  // kReachable, kPossible or kUnreached.
  static Mark earlier_mark(const Item& item);

 private:
  struct Key {
    Range range;
    uint32_t item = 0;
    Mark passed_on = Mark::kUnreached;  // Last, to it and the equal ones before it.
  };
  // In one layer, ranges that overlap are equal.
  enum Layer : uint8_t { kAddresses, kReservations, kTensors, kHandles, kLayerCount };

  [[nodiscard]] bool search_registered(uintptr_t address) const;
  [[nodiscard]] static Key* last_key_holding(const Buffer<Key>& layer, uintptr_t word);
  void add(Layer layer, Range key, uint32_t heap, Item item);
  void add_driver_block(const driver_blocks::Block& block, ScratchBuffer<Range>& reservations,
                        ScratchBuffer<driver_blocks::Block>& mappings);

  bool has_registered_ = false;
  ScratchBuffer<Item> items_;
  std::array<ScratchBuffer<Key>, kLayerCount> keys_;
};

}  // namespace heapledger
