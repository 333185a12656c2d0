// Small blocks of mimalloc's that a thread has released and will use again, while they are still in
// the processor's cache. They wait in a queue for each size, and only a well-filled queue gives any
// out, so that a second free soon after the first still finds its block released.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposer/blocks/block.h"
#include "interposer/blocks/mimalloc.h"
#include "interposer/blocks/shadow.h"

namespace heapledger {

class SpareBlocks {
 public:
  // That of tensors. Blocks with another extension are not kept.
  static constexpr size_t kWideAlignment = 64;

  struct Spare {
    uintptr_t
        word;  // The user's address; in a wide block, with a sixteenth of what lies before it.
    shadow::Cell* cell;

    template <bool kIsWide>
    [[nodiscard]] uintptr_t user() const {
      return kIsWide ? align_down(word, kWideAlignment) : word;
    }
    template <bool kIsWide>
    [[nodiscard]] uintptr_t raw() const {
      return user<kIsWide>() - (kIsWide ? word % kWideAlignment * 16 : block::kHeaderBytes);
    }
  };

  // Null if there is none for a block of this size. It lasts until the next call.
  template <bool kIsWide>
  [[gnu::always_inline]] const Spare* take(size_t size) {
    if (size > kLargestSize) return nullptr;
    const size_t index = index_for(size, kIsWide);
    Ends& ends = ends_[index];
    if (ends.tail - ends.head <= kLeastWaiting) return nullptr;
    return &queues_[index][ends.head++ % kQueueLength];
  }

  // False if there is no room.
  template <bool kIsWide>
  [[gnu::always_inline]] bool keep(const Block& block, shadow::Cell& cell) {
    if (block.size > kLargestSize) return false;
    const size_t index = index_for(block.size, kIsWide);
    Ends& ends = ends_[index];
    if (ends.tail - ends.head == kQueueLength) return false;
    Spare& spare = queues_[index][ends.tail++ % kQueueLength];
    spare.word = block.user + (kIsWide ? (block.user - block.raw) / 16 : 0);
    spare.cell = &cell;
    return true;
  }

  void give_all_back() {
    for (size_t index = 0; index < ends_.size() && mimalloc::can_free(); ++index) {
      for (Ends& ends = ends_[index]; ends.head != ends.tail; ++ends.head) {
        const Spare& spare = queues_[index][ends.head % kQueueLength];
        mimalloc::functions.free(
            pointer_to(index < kSizes ? spare.raw<false>() : spare.raw<true>()));
      }
    }
  }

 private:
  static constexpr size_t kSizes = 32;
  static constexpr size_t kLargestSize = kSizes * block::kAlignment - 8;
  static constexpr uint32_t kQueueLength = 32;
  static constexpr uint32_t kLeastWaiting = 12;

  static size_t index_for(size_t size, bool is_wide) {
    return block::padded(size) / block::kAlignment - 1 + (is_wide ? kSizes : 0);
  }

  struct Ends {
    uint32_t head;
    uint32_t tail;
  };

  std::array<Ends, 2 * kSizes> ends_{};
  std::array<std::array<Spare, kQueueLength>, 2 * kSizes> queues_;
};

}  // namespace heapledger
