// Calls to free, delete or realloc that are wrong in themselves.
#pragma once

#include <cstddef>
#include <cstdint>

#include "interposer/blocks/block.h"
#include "interposer/platform/function_ref.h"

namespace heapledger {

// How the program is letting go of a block.
struct Release {
  static constexpr size_t kNoSize = SIZE_MAX;

  constexpr Release(wire::Entry call = wire::Entry::kFree, size_t size = kNoSize,
                    size_t alignment = 0)
      : entry(call), alignment_bits(block::alignment_bits(alignment)), claimed_size(size) {}

  wire::Entry entry;  // kUnknown for a call that may release any block.
  uint8_t alignment_bits;
  size_t claimed_size;

  [[nodiscard]] wire::Noticed noticed() const {
    return entry == wire::Entry::kRealloc ? wire::Noticed::kAtRealloc : wire::Noticed::kAtFree;
  }
  [[gnu::always_inline]] [[nodiscard]] bool matches_size(const Block& block) const {
    return claimed_size == kNoSize || claimed_size == block.size;
  }
  [[gnu::always_inline]] [[nodiscard]] bool matches_alignment(const Block& block) const {
    return family_of(entry) == Family::kMalloc || alignment_bits == block.alignment_bits;
  }
  [[gnu::always_inline]] [[nodiscard]] bool matches(const Block& block) const {
    return (entry == wire::Entry::kUnknown || family_of(entry) == block.tag.family()) &&
           matches_size(block) && matches_alignment(block);
  }
};

namespace bad_release {

// For a pointer that is no live block of ours. False if it may be one of the program allocator's,
// which then gets it; otherwise this has reported a double or an invalid free.
bool report_if_invalid(uintptr_t pointer, Release release, FunctionRef<uint32_t()> stack);

// For a live block that `release` does not match, unless own_operators.h excuses it.
void report_mismatch(const Block& block, Release release, uint32_t stack);

}  // namespace bad_release
}  // namespace heapledger
