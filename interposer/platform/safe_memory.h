// Reading memory that may be unmapped or protected, without a signal.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposer/platform/kernel.h"

namespace heapledger {

// Whether the page of `address` can be read at this moment. One cheap system call.
bool is_readable(uintptr_t address);

// Copies up to `bytes` bytes and returns how many, stopping at the first unreadable page.
size_t safe_copy(void* to, uintptr_t from, size_t bytes);

// Whether safe_copy is safe even while another thread unmaps the memory. Without process_vm_readv
// and the file below, it only probes each page before reading it.
bool safe_copy_is_race_free();

// Gives safe_copy the calling process's /proc/self/mem, or -1, in place of process_vm_readv.
void copy_through(int descriptor);

template <class T>
bool safe_load(uintptr_t from, T& value) {
  return safe_copy(&value, from, sizeof value) == sizeof value;
}

// Remembers a stretch of readable pages, so that most checks along a stack cost no system call.
class ReadableRange {
 public:
  bool covers_word(uintptr_t address) {
    if (address - known_.begin < word_starts_) [[likely]] {
      return true;
    }
    return extend_to(address);
  }

 private:
  bool extend_to(uintptr_t address);

  Range known_;
  size_t word_starts_ = 0;  // How many of its addresses a whole word starts at.
};

// The same for objects that lie anywhere. Whoever may have unmapped one of them calls forget().
class ReadablePages {
 public:
  // For up to a page of bytes, which must be aligned like a word.
  bool cover(uintptr_t address, size_t bytes) {
    return address % sizeof address == 0 && cover_page(address) && cover_page(address + bytes - 1);
  }
  // 0 if it cannot be read.
  uintptr_t word_at(uintptr_t address) {
    return cover(address, sizeof address) ? *pointer_to<const uintptr_t>(address) : 0;
  }
  // For any bytes.
  bool cover_all(Range bytes);

  void forget() { ++generation_; }

 private:
  static constexpr uintptr_t kSmallestPage = 4096;

  bool cover_page(uintptr_t address) {
    const uint64_t page = address / kSmallestPage;
    Known& known = known_[page % known_.size()];
    if (known.page == page && known.generation == generation_) [[likely]] {
      return true;
    }
    if (!is_readable(address)) return false;
    known = {page, generation_};
    return true;
  }

  struct Known {
    uint64_t page = 0;
    uint64_t generation = 0;
  };

  uint64_t generation_ = 1;
  std::array<Known, 512> known_{};
};

}  // namespace heapledger
