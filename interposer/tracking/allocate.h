// Making a tracked block. Taking a Thread shows that the caller has a ReentrancyGuard
// (lifecycle/reentrancy_guard.h). A null result means that the caller should ask the program's
// allocator instead, which then also decides how to fail.
#pragma once

#include <cstddef>
#include <cstring>

#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/shadow.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/counting.h"

namespace heapledger::tracking {

struct Request {
  size_t size = 0;
  size_t alignment = block::kAlignment;  // A power of two, and at least this.
  wire::Entry entry = wire::Entry::kMalloc;
  bool zeroed = false;
  bool is_aligned_new = false;
  Counting counting = Counting::kExact;

  [[nodiscard]] bool asks_for_alignment() const {
    using wire::Entry;
    return alignment > block::kAlignment || is_aligned_new || entry == Entry::kMemalign ||
           entry == Entry::kPosixMemalign || entry == Entry::kAlignedAlloc;
  }
};

// Larger blocks come from the program's allocator, so that they are mapped, grown in place, given
// back and refused exactly as they would be without us.
inline constexpr size_t kLargestForMimalloc = size_t{128} << 10;

// Beyond any address space, and far enough below SIZE_MAX for our sums not to wrap.
inline constexpr size_t kLargestRequest = size_t{1} << 48;

void* allocate_at(Thread& thread, SiteHandle site, const Request& request);

// Takes over from the fast path when `raw` is null or needs a closer look.
void* finish_allocation(Thread& thread, SiteHandle site, const Request& request, uintptr_t raw,
                        Source source);

// `kIsExtended` says whether the request is aligned beyond the usual.
template <bool kIsExtended>
[[gnu::always_inline]] inline void* allocate_quickly(Thread& thread, SiteHandle site,
                                                     const Request& request) {
  if (!site.is_plain() || request.size >= thread.ordinary_size_limit ||
      (kIsExtended && request.alignment > kLargestForMimalloc)) [[unlikely]] {
    return allocate_at(thread, site, Request(request));
  }
  const size_t alignment = kIsExtended ? request.alignment : block::kAlignment;
  mimalloc::ThreadHeap* heap = thread.heap.get();
  const Source source = heap != nullptr ? Source::kMimalloc : Source::kProgram;
  const bool may_be_spare =
      heap != nullptr && (!kIsExtended || alignment == SpareBlocks::kWideAlignment);
  uintptr_t raw = 0;
  uintptr_t user = 0;
  shadow::Cell* cell = nullptr;
  if (const auto* spare =
          may_be_spare ? thread.spare_blocks.take<kIsExtended>(request.size) : nullptr) {
    raw = spare->template raw<kIsExtended>();
    user = spare->template user<kIsExtended>();
    cell = spare->cell;
  } else {
    const size_t bytes =
        block::kHeaderBytes + (kIsExtended ? alignment : 0) + block::padded(request.size);
    raw = address_of(heap != nullptr
                         ? mimalloc::functions.heap_malloc(heap, bytes)
                         : program_allocator::call(program_allocator::next().malloc, bytes));
    user = kIsExtended ? align_up(raw + block::kExtendedHeaderBytes, alignment)
                       : raw + block::kHeaderBytes;
    cell = shadow::cell(user);
    if (raw == 0 || cell == nullptr || (heap != nullptr && !mimalloc::has_sane_link(raw)))
        [[unlikely]] {
      return finish_allocation(thread, site, Request(request), raw, source);
    }
    if (heap != nullptr) {
      mimalloc::prefetch_next(raw);
    } else if (thread.heap.earns_one()) [[unlikely]] {
      thread.epoch = Thread::kNoEpoch;
    }
  }
  Tag tag(site.number(), family_of(request.entry), source, kIsExtended);
  block::write<kIsExtended>({user, request.size, tag, raw, block::alignment_bits(alignment)});
  if (request.zeroed) std::memset(pointer_to(user), 0, request.size);
  shadow::set(*cell, shadow::State::kLive, user);
  enter(thread, site.number(), {request.size, 1});
  return pointer_to(user);
}

// For a block that counts exactly.
[[gnu::always_inline]] inline void* allocate(Thread& thread, const Request& request,
                                             const arch::Frame& caller) {
  const SiteHandle site = sites::at(thread, caller, request.entry);
  return request.alignment > block::kAlignment ? allocate_quickly<true>(thread, site, request)
                                               : allocate_quickly<false>(thread, site, request);
}

}  // namespace heapledger::tracking
