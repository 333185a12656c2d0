// An append-only table whose entries never move. One thread appends at a time, and any thread may
// read the entries below size(). It is whole after every store, so a forked child can keep it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "interposer/platform/arena.h"

namespace heapledger {

// Entries are numbered from 1; number 0 means "none" and must not be read.
template <class T, unsigned kChunkBits, unsigned kNumberBits>
class StableVector {
 public:
  T& operator[](uint32_t number) const {
    return chunks_[number >> kChunkBits][number & ((1U << kChunkBits) - 1)];
  }

  // The highest number in use.
  [[nodiscard]] uint32_t size() const { return size_.load(std::memory_order_acquire); }

  [[nodiscard]] bool is_full() const { return (size() + 1) >> kNumberBits != 0; }

  // Returns the entry's number, or 0 if there is no room.
  uint32_t append(const T& entry) {
    if (is_full()) return 0;
    const uint32_t number = size() + 1;
    T*& chunk = chunks_[number >> kChunkBits];
    if (chunk == nullptr) [[unlikely]] {
      chunk = arena::allocate_array<T>(size_t{1} << kChunkBits);
      if (chunk == nullptr) return 0;
      // A table that has come this far is likely to fill the chunk.
      if (number >> kChunkBits > 1) arena::populate(chunk, sizeof(T) << kChunkBits);
    }
    (*this)[number] = entry;
    size_.store(number, std::memory_order_release);
    return number;
  }

  // Only while no other thread reads.
  void clear() { size_ = 0; }

 private:
  std::array<T*, size_t{1} << (kNumberBits - kChunkBits)> chunks_{};
  std::atomic<uint32_t> size_ = 0;
};

}  // namespace heapledger
