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
    static constexpr uintptr_t kGlibcHeapBytes = uintptr_t{64} << 20;

    Range range;
    Kind kind = Kind::kAnonymous;
    bool readable = false;
    bool writable = false;
    bool executable = false;
    bool shared = false;
    bool is_on_disk = false;
    bool was_sealed = false;
    bool may_have_been_written = false;  // Although it is not writable now.
    bool is_of_device = false;
    bool is_lost_at_fork = false;
    bool may_block_a_fork = true;  // For a stopped thread that handles its faults.
    size_t resident_bytes = 0;
    size_t swapped_bytes = 0;

    // From a line of /proc/PID/maps.
    static Region parse(std::string_view line);
    [[nodiscard]] bool looks_like_glibc_heap() const;
  };

  AddressSpace();
  ~AddressSpace();
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;

  // Empty if /proc cannot be read.
  [[nodiscard]] std::span<const Region> regions() const {
    return {regions_.begin(), regions_.end()};
  }
  [[nodiscard]] const Region* region_at(uintptr_t address) const;

  // Visits what is left of each region without `excluded`, which is sorted by its beginnings.
  void for_each_part_outside(const Buffer<Range>& excluded,
                             FunctionRef<void(const Region&, Range)> visit) const;

  // In a child with the same mappings, which has closed all descriptors. False if it would see
  // less.
  bool take_over_after_fork();

  // Makes the pages that the program has filled and then closed readable, for this object's
  // lifetime. Only while the world is stopped.
  void open_sealed_regions();

  // Whether for_each_written would have to read gigabytes that were never used, because the kernel
  // does not say which were.
  [[nodiscard]] bool is_too_sparse(const Region& region) const;

  // Whether it passes over shared pages that may hold data, because to read them all would fill
  // memory or the cache.
  [[nodiscard]] bool passes_over_data(const Region& region) const;

  // Visits the parts of `range` that can be read and may have been written. Where the kernel says
  // which those are it touches no other page, so it neither faults, nor makes the kernel back one,
  // nor waits for a stopped thread to.
  void for_each_written(Range range, FunctionRef<void(Range)> visit) const;

  [[nodiscard]] size_t resident_bytes_in(Range range) const;

 private:
  enum class Pages : uint8_t { kWritten, kResident };

  void for_each_part(Range range, FunctionRef<void(const Region&, Range)> visit) const;
  void for_each_page(Pages wanted, const Region& region, Range part,
                     FunctionRef<void(uintptr_t page)> visit) const;

  ScratchBuffer<Region> regions_;  // Read first, so that one free descriptor is enough.
  File page_map_;
  bool has_residence_;
};

}  // namespace heapledger
