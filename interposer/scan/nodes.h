// All blocks that a leak scan marks, whichever of the four indexes has them.
#pragma once

#include <optional>

#include "interposer/scan/block_index.h"
#include "interposer/scan/device_index.h"
#include "interposer/scan/small_index.h"
#include "interposer/scan/table_index.h"

namespace heapledger {

class Nodes {
 public:
  // The address of a block with a header, or one of these bits and the index of an item.
  using Node = uintptr_t;
  static constexpr Node kSmall = Node{1} << 62;
  static constexpr Node kInTable = Node{1} << 63;
  static constexpr Node kOnDevice = kInTable | kSmall;

  struct Facts {
    Range bytes;
    uint32_t site = 0;
    Counting counting = Counting::kExact;
  };

  static bool is_small(Node node) { return node >= kSmall && node < kInTable; }

  // False if memory is short or the table is not whole.
  bool build();

  [[nodiscard]] const BlockIndex& with_headers() const { return blocks_; }
  [[nodiscard]] const SmallIndex& small() const { return small_; }
  [[nodiscard]] const TableIndex& table() const { return table_; }
  [[nodiscard]] const DeviceIndex& on_devices() const { return devices_; }

  // The block that `word` points to or into, or 0. Those of the table may lie within it.
  [[nodiscard]] Node holding(uintptr_t word) const {
    const uint32_t index = small_.item_holding(word);
    return index != SmallIndex::kNone ? kSmall + index : blocks_.block_holding(word);
  }

  [[nodiscard]] Mark mark_of(Node node) const {
    return node < kSmall ? BlockIndex::mark(node) : stored_mark(node);
  }
  void set_mark(Node node, Mark mark) const {
    node < kSmall ? BlockIndex::set_mark(node, mark) : void(stored_mark(node) = mark);
  }

  [[nodiscard]] uintptr_t start_of(Node node) const {
    if (node < kSmall) return node;
    if (node >= kOnDevice) return devices_.items()[node - kOnDevice].bytes.begin;
    return node < kInTable ? small_.items()[node - kSmall].address
                           : table_.items()[node - kInTable].block.address;
  }
  // Some time before that.
  void prefetch(Node node) const {
    if (is_small(node)) __builtin_prefetch(&small_.items()[node - kSmall]);
  }
  // Empty for one that is kUnusable.
  [[nodiscard]] std::optional<Facts> describe(Node node) const;

  // Whether the interpreter made it: a small object, or a larger one from malloc.
  [[nodiscard]] bool is_pythons(Node node) const;

  // In their order.
  void for_each(auto visit, shadow::Reading reading = shadow::Reading::kCells) const {
    shadow::for_each_in({0, shadow::kAddressLimit}, shadow::Among::kLive, visit, reading);
    for_each_without_header(visit);
  }
  void for_each_without_header(auto visit) const {
    for (size_t index = 0; index < small_.items().size(); ++index) visit(kSmall + index);
    for (size_t index = 0; index < table_.items().size(); ++index) visit(kInTable + index);
    for (size_t index = 0; index < devices_.items().size(); ++index) visit(kOnDevice + index);
  }

 private:
  [[nodiscard]] Mark& stored_mark(Node node) const {
    if (node >= kOnDevice) return devices_.items()[node - kOnDevice].mark;
    return node < kInTable ? small_.mark(node - kSmall) : table_.items()[node - kInTable].mark;
  }

  BlockIndex blocks_;
  SmallIndex small_;
  TableIndex table_;
  DeviceIndex devices_;
};

}  // namespace heapledger
