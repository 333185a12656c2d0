// The process's mappings as the kernel lists them, and the pages in them that hold data.
#pragma once

#include <cstdint>
#include <span>

#include "interposer/platform/buffer.h"
#include "interposer/platform/file.h"

namespace heapledger {

class AddressSpace {
 public:
  struct Region {
    enum class Kind : uint8_t { kAnonymous, kBreak, kFirstStack, kFile, kSpecial };
    Range range;
    Kind kind = Kind::kAnonymous;
    bool readable = false;
    bool writable = false;
    bool executable = false;
    bool shared = false;
  };

  AddressSpace();

  // Empty if /proc cannot be read.
  [[nodiscard]] std::span<const Region> regions() const {
    return {regions_.begin(), regions_.end()};
  }
  [[nodiscard]] const Region* region_at(uintptr_t address) const;

  // Visits the parts of `range` that can be read and may have been written by this process. It
  // touches no other page, so it neither faults, nor makes the kernel back one, nor waits for a
  // stopped thread to. Pages of files count only with `is_shared`.
  void for_each_written(Range range, bool is_shared, FunctionRef<void(Range)> visit) const;

 private:
  ScratchBuffer<Region> regions_;  // Read first, so that one free descriptor is enough.
  File page_map_;
};

// How much of the range is in memory.
size_t resident_bytes_in(Range range);

}  // namespace heapledger
