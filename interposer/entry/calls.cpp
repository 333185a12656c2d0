#include "interposer/entry/calls.h"

#include <algorithm>
#include <bit>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/unsampled.h"
#include "interposer/faults/shortages.h"
#include "interposer/process/notes.h"
#include "interposer/tracking/resize.h"

namespace heapledger::calls {
namespace {

using program_allocator::call;
using program_allocator::next;

// An untracked block may lie where one of ours once did, and must not be taken for a double free.
void* untracked(void* block) {
  if (shadow::state(address_of(block)) == shadow::State::kReleased) {
    shadow::change(address_of(block), shadow::State::kReleased, shadow::State::kNone);
  }
  return block;
}

void* resize_outside_gate(void* pointer, const Request& request) {
  const auto old_size = tracking::size_of(address_of(pointer));
  if (!old_size) return untracked(call(next().realloc, pointer, request.size));
  void* block = allocate_untracked(request);
  if (block == nullptr) return nullptr;
  std::memcpy(block, pointer, std::min(request.size, *old_size));
  tracking::release_unchecked(address_of(pointer));
  return block;
}

[[gnu::noinline]] void note_failure(Thread& thread, const Request& request,
                                    const arch::Frame& caller) {
  if (request.size == 0) return;
  const int errno_before = errno;
  shortages::add({sites::stack_at(thread, caller), request.entry, thread.origin, wire::kMallocHeap},
                 request.size);
  errno = errno_before;
}

// Under a ReentrancyGuard. In sample mode this uses up the call's chance.
Counting counting_for(const Request& request, const arch::Frame& caller) {
  if (!sampling::is_on() ||
      (request.entry == wire::Entry::kCalloc && unsampled::loader_code.contains(caller.pc))) {
    return Counting::kExact;
  }
  return sampling::takes(request.size) ? sampling::rounding_for(request.size) : Counting::kNothing;
}

}  // namespace

[[gnu::noinline]] void* try_sample(Request request, const arch::Frame& caller) {
  const ReentrancyGuard entered;
  if (!entered) return nullptr;
  request.counting = counting_for(request, caller);
  if (request.counting == Counting::kNothing) return nullptr;
  Thread& thread = entered.thread();
  return tracking::allocate_at(thread, sites::at(thread, caller, request.entry), request);
}

void* allocate_untracked(const Request& request) {
  void* block = nullptr;
  // Some allocators align their smallest blocks less.
  if (request.alignment > block::kAlignment ||
      (request.asks_for_alignment() && !program_allocator::is_glibc())) {
    block = call(next().memalign, request.alignment, request.size);
    if (block != nullptr && request.zeroed) std::memset(block, 0, request.size);
  } else {
    block = request.zeroed ? call(next().calloc, size_t{1}, request.size)
                           : call(next().malloc, request.size);
  }
  // A failed operator goes on to the runtime's, which asks malloc again.
  if (block == nullptr && family_of(request.entry) == Family::kMalloc) {
    if (const ReentrancyGuard entered; entered)
      note_failure(entered.thread(), request, arch::caller());
  }
  // Nothing turned the call away, so it was our own memory that ran out.
  Thread* thread = tls.thread;
  if (thread != nullptr && thread->is_busy && !tls.in_program_allocator)
    thread->has_missed_calls = true;
  if (block != nullptr && !ReentrancyGuard::refuses_all() && !tls.is_setting_up &&
      (thread == nullptr || !thread->is_busy) && heaps::is_complete(wire::kMallocHeap)) {
    heaps::lower_coverage(wire::kMallocHeap, wire::Coverage::kPartial);
    notes::add(wire::NoteKind::kBlindSpot,
               "Some blocks could not be tracked, because memory was short.");
  }
  return untracked(block);
}

void* allocate(const Request& request, const arch::Frame& caller) {
  void* block = try_allocate(request, caller);
  return block != nullptr ? block : allocate_untracked(request);
}

void release(void* pointer, Release how, const arch::Frame& caller) {
  if (!try_release(pointer, how, caller)) call(next().free, pointer);
}

void* resize(void* pointer, const Request& request, const arch::Frame& caller) {
  if (pointer == nullptr) return allocate(request, caller);
  const ReentrancyGuard entered;
  if (!entered) return resize_outside_gate(pointer, request);
  using Outcome = tracking::Resized::Outcome;
  // A sampled block stays ours, or appending to it would keep copying it. Its chance is then one.
  const auto result = tracking::resize(entered.thread(), address_of(pointer), request, caller);
  if (result.outcome == Outcome::kUntracked) {
    Request counted = request;
    counted.counting = counting_for(request, caller);
    const bool is_taken = sampling::has_run() && counted.counting != Counting::kNothing;
    // The pages that it gains are untouched, and should stay so.
    const size_t filled_bytes = is_taken && program_allocator::is_end_of_chain()
                                    ? call(next().usable_size, pointer)
                                    : request.size;
    void* block = untracked(call(next().realloc, pointer, request.size));
    if (block == nullptr) note_failure(entered.thread(), request, caller);
    return block != nullptr && is_taken
               ? tracking::start_tracking(entered.thread(), block, filled_bytes, counted, caller)
               : block;
  }
  if (result.outcome == Outcome::kNoMemory) {
    note_failure(entered.thread(), request, caller);
    errno = ENOMEM;
  }
  return result.block;
}

size_t usable_size(void* pointer) {
  if (pointer == nullptr) return 0;
  const ReentrancyGuard entered;
  // Exactly what was asked for, since the rear canary starts there.
  if (const auto size = tracking::size_of(address_of(pointer))) return *size;
  const shadow::State state = shadow::state(address_of(pointer));
  if (shadow::is_quarantined(state) || state == shadow::State::kRetired) return 0;
  return call(next().usable_size, pointer);
}

size_t valid_alignment(size_t alignment) {
  return alignment > SIZE_MAX / 2 + 1 ? 0 : std::bit_ceil(std::max(alignment, block::kAlignment));
}

}  // namespace heapledger::calls
