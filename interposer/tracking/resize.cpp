#include "interposer/tracking/resize.h"

#include <algorithm>

#include "interposer/blocks/program_allocator.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/tracking/release.h"

namespace heapledger::tracking {
namespace {

using Kind = Inspected::Kind;
using Outcome = Resized::Outcome;
using shadow::State;

Inspected inspect_quickly(Thread& thread, uintptr_t pointer, const arch::Frame& caller) {
  const Release how = {wire::Entry::kRealloc};
  shadow::Cell* cell = shadow::cell(pointer);
  if (cell != nullptr && shadow::holds(*cell, State::kLive, pointer)) {
    const uint64_t header = block::load(pointer - block::kHeaderBytes);
    Block block = block::claimed_by(pointer, header);
    if (is_intact(block, header) && how.matches(block) && claim(*cell, pointer)) {
      return {Kind::kIntact, block};
    }
  }
  return inspect(thread, pointer, how, caller);
}

// Only a block that moves leaves an old pointer for the quarantine to catch. Moving at every small
// step of a large block would make appending quadratic.
bool should_move(const Block& old, size_t size) {
  constexpr size_t kCheapToMove = 256;
  return quarantines() &&
         (old.size <= kCheapToMove ||
          (size >= old.size + old.size / 2 && old.size <= options().quarantine_bytes / 4));
}

// An allocator that moves a block keeps no more than the usual alignment.
bool keeps_layout(const Block& old, const Request& request) {
  return old.alignment_bits == 0 && request.alignment == block::kAlignment &&
         request.size < kLargestRequest &&
         (old.tag.is_extended() || request.size < block::kHugeBytes);
}

// In sample mode resident bytes are estimates, so an entry among the large blocks may be a little
// off.
bool is_listed_alike(const Block& old, const Block& resized) {
  constexpr size_t kStep = 1024;  // Divides kLargeBytes.
  return sampling::is_on() && old.tag.counting() == resized.tag.counting() &&
         old.user == resized.user && old.tag.site() == resized.tag.site() &&
         old.size / kStep == resized.size / kStep;
}

// The block's memory has the new size now, and has not moved unless the allocator moved it.
void* reseal(Thread& thread, const Block& old, uintptr_t raw, size_t size, Tag tag) {
  const uintptr_t user = raw + (old.user - old.raw);
  const Block block = {user, size, tag, raw};
  const bool stays_listed = is_listed_alike(old, block);
  stays_listed ? count_release(thread, old.tag, old.size) : count_any_release(thread, old);
  shadow::Cell* cell = shadow::make_cell(user);
  if (cell == nullptr) {
    // Without a cell it cannot be ours, so it becomes a plain block of the program's allocator.
    return std::memmove(pointer_to(raw), pointer_to(user), std::min(size, old.size));
  }
  block::write(block);
  shadow::set(*cell, State::kLive, user);
  stays_listed ? count_allocation(thread, tag, size) : count_any_allocation(thread, block);
  return pointer_to(user);
}

// Null if the block has to be copied after all.
void* resize_without_copy(Thread& thread, const Block& old, size_t size, Tag tag) {
  const size_t bytes = old.user - old.raw + block::padded(size);
  shadow::Cell& cell = *shadow::cell(old.user);
  if (old.tag.source() == Source::kMimalloc) {
    const size_t room =
        mimalloc::can_free() ? mimalloc::functions.usable_size(pointer_to(old.raw)) : 0;
    if (bytes > room || 2 * bytes < room) return nullptr;
    shadow::set(cell, State::kClaimed, old.user);
    block::mark_released(old);
    return reseal(thread, old, old.raw, size, tag);
  }
  mark_released(old, cell);
  const int errno_before = errno;
  void* raw =
      program_allocator::call(program_allocator::next().realloc, pointer_to(old.raw), bytes);
  errno = errno_before;
  if (raw != nullptr) return reseal(thread, old, address_of(raw), size, tag);
  block::write(old);
  shadow::set(cell, State::kClaimed, old.user);
  return nullptr;
}

bool is_all_zeros(const char* bytes, size_t count) {
  return bytes[0] == 0 && std::memcmp(bytes, bytes + 1, count - 1) == 0;
}

// Natively a huge block is remapped, and the pages that the program never touched stay unbacked.
void copy(char* to, const char* from, size_t bytes) {
  constexpr size_t kPiece = size_t{1} << 20;
  for (; bytes > kPiece; bytes -= kPiece, to += kPiece, from += kPiece) {
    if (!is_all_zeros(from, kPiece) || !is_all_zeros(to, kPiece)) std::memcpy(to, from, kPiece);
  }
  std::memcpy(to, from, bytes);
}

}  // namespace

Resized resize(Thread& thread, uintptr_t pointer, const Request& request,
               const arch::Frame& caller) {
  const Inspected old = inspect_quickly(thread, pointer, caller);
  if (old.kind == Kind::kUntracked) return {Outcome::kUntracked};
  const SiteHandle site = sites::at(thread, caller, request.entry);

  if (old.kind == Kind::kIntact && site.is_plain() && keeps_layout(old.block, request) &&
      !request.zeroed && thread.leak_exemptions == 0 && !should_move(old.block, request.size)) {
    const Tag tag(site.number(), Family::kMalloc, old.block.tag.source(),
                  old.block.tag.is_extended(), request.counting);
    if (void* block = resize_without_copy(thread, old.block, request.size, tag)) {
      return {Outcome::kDone, block};
    }
  }

  // Both blocks exist for a moment, but the program never holds both, so the peak must not.
  if (old.kind != Kind::kInvalid) count_any_release(thread, old.block);
  void* block = allocate_at(thread, site, request);
  if (block == nullptr && site.number() == 0) {
    block = program_allocator::call(program_allocator::next().malloc, request.size);
  }
  if (block == nullptr) {
    if (old.kind == Kind::kInvalid) return {Outcome::kNoMemory};
    undo_release(thread, old.block);
    keep(old);
    return {Outcome::kNoMemory};
  }
  if (old.kind == Kind::kInvalid || old.block.tag.site() == 0) {
    safe_copy(block, pointer, request.size);  // The old size is not known.
  } else {
    copy(static_cast<char*>(block), pointer_to<char>(pointer),
         std::min(request.size, old.block.size));
  }
  if (old.kind != Kind::kInvalid) dispose(thread, old, caller);
  return {Outcome::kDone, block};
}

void* start_tracking(Thread& thread, void* untracked, size_t filled_bytes, const Request& request,
                     const arch::Frame& caller) {
  const SiteHandle site = sites::at(thread, caller, request.entry);
  void* block = allocate_at(thread, site, request);
  if (block == nullptr) return untracked;
  copy(static_cast<char*>(block), static_cast<char*>(untracked),
       std::min(filled_bytes, request.size));
  program_allocator::call(program_allocator::next().free, untracked);
  return block;
}

}  // namespace heapledger::tracking
