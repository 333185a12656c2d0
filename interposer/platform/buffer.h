// A growable array in the arena, for one thread at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "interposer/platform/arena.h"

namespace heapledger {

template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](size_t index) const { return items_[index]; }
  T& back() const { return items_[size_ - 1]; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  // Whether memory ever ran out, so that something is missing.
  [[nodiscard]] bool failed() const { return failed_; }

  bool reserve(size_t count) { return count <= capacity_ || grow(count); }

  // Items that were never used before are zero.
  bool resize(size_t count) {
    if (!reserve(count)) return false;
    size_ = count;
    return true;
  }

  // For a table that only grows, and all of whose items will be used.
  bool extend_table(size_t count) {
    if (count <= size_) return true;
    if (!reserve(count)) return false;
    arena::populate(end(), (count - size_) * sizeof(T));
    size_ = count;
    return true;
  }

  // For a table that only grows: makes it all zeros again.
  void zero_all() { std::fill(begin(), end(), T{}); }

  void push_back(const T& item) {
    if (reserve(size_ + 1)) items_[size_++] = item;
  }

  T pop_back() { return items_[--size_]; }

  // Empties the buffer and returns its memory, beyond the first `kept_bytes`, to the system.
  void release(size_t kept_bytes = 0) {
    if (capacity_ * sizeof(T) > kept_bytes) {
      arena::discard(reinterpret_cast<char*>(items_) + kept_bytes,
                     capacity_ * sizeof(T) - kept_bytes);
    }
    size_ = 0;
    failed_ = false;
  }

 private:
  [[gnu::noinline]] bool grow(size_t count) {
    const size_t capacity = std::max({count, 2 * capacity_, 4096 / sizeof(T)});
    T* items = arena::allocate_array<T>(capacity);
    failed_ |= items == nullptr;
    if (items == nullptr) return false;
    arena::populate(items, size_ * sizeof(T));
    if (size_ != 0) std::memcpy(static_cast<void*>(items), items_, size_ * sizeof(T));
    arena::discard(items_, capacity_ * sizeof(T));
    items_ = items;
    capacity_ = capacity;
    return true;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool failed_ = false;
};

// One whose memory goes back to the system with it.
template <class T>
class ScratchBuffer : public Buffer<T> {
 public:
  ScratchBuffer() = default;
  explicit ScratchBuffer(const Buffer<T>& items) : Buffer<T>(items) {}
  ~ScratchBuffer() { this->release(); }
  ScratchBuffer(const ScratchBuffer&) = delete;
  ScratchBuffer& operator=(const ScratchBuffer&) = delete;
};

}  // namespace heapledger
