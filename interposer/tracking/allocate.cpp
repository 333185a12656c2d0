#include "interposer/tracking/allocate.h"

#include "interposer/blocks/guard_rules.h"
#include "interposer/blocks/guarded_blocks.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/faults/sweep.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/tracking/release.h"

namespace heapledger::tracking {
namespace {

// With kLargestRequest, it keeps our sums from wrapping.
constexpr size_t kLargestAlignment = size_t{1} << 38;

// `request.zeroed` says that this must zero it.
void* adopt(Thread& thread, SiteHandle site, const Request& request, uintptr_t raw, Source source) {
  const uintptr_t user = block::user_address(raw, request.size, request.alignment);
  const bool extended = block::needs_extension(request.size, request.alignment);
  const Block block = {
      user, request.size,
      Tag(site.number(), family_of(request.entry), source, extended, request.counting), raw,
      block::alignment_bits(request.alignment)};
  shadow::Cell* cell = shadow::make_cell(user);
  if (cell == nullptr) {
    give_to_allocator(block);
    return nullptr;
  }
  block::write(block);
  if (request.zeroed) std::memset(pointer_to(user), 0, block.size);
  shadow::set(*cell, shadow::State::kLive, user);
  count_any_allocation(thread, block);
  return pointer_to(user);
}

void* from_program_allocator(Thread& thread, SiteHandle site, Request request) {
  const auto attempt = [&] {
    const size_t bytes = block::total_bytes(request.size, request.alignment);
    const program_allocator::Functions& next = program_allocator::next();
    return address_of(request.zeroed ? program_allocator::call(next.calloc, size_t{1}, bytes)
                                     : program_allocator::call(next.malloc, bytes));
  };
  const int errno_before = errno;
  uintptr_t raw = attempt();
  if (raw == 0 && thread.quarantine.held_bytes() != 0 && address_space_is_limited()) {
    empty_quarantine(thread);
    raw = attempt();
  }
  errno = errno_before;
  request.zeroed = false;
  return raw == 0 ? nullptr : adopt(thread, site, request, raw, Source::kProgram);
}

void* make_block(Thread& thread, SiteHandle site, const Request& request) {
  if (site.number() == 0 || request.size > kLargestRequest ||
      request.alignment > kLargestAlignment) {
    return nullptr;
  }
  if (site.has(SiteHandle::kInDlopen)) {
    if (const Locked locked(wiped_at_fork().tables_lock); locked) modules::add_loaded();
  }
  if (site.has(SiteHandle::kGuarded) ||
      (site.has(SiteHandle::kMayBeGuarded) && guard_rules::select_block(request.size))) {
    const Tag tag(site.number(), family_of(request.entry), Source::kProgram, false,
                  request.counting);
    if (const uintptr_t user = guarded_blocks::allocate(request.size, request.alignment,
                                                        request.asks_for_alignment(), tag)) {
      count_allocation(thread, tag, request.size);
      return pointer_to(user);
    }
  }
  mimalloc::ThreadHeap* heap = thread.heap.get();
  if (heap == nullptr || request.size > kLargestForMimalloc ||
      request.alignment > kLargestForMimalloc) {
    return from_program_allocator(thread, site, request);
  }
  const size_t bytes = block::total_bytes(request.size, request.alignment);
  return finish_allocation(thread, site, request,
                           address_of(mimalloc::functions.heap_malloc(heap, bytes)),
                           Source::kMimalloc);
}

}  // namespace

void* finish_allocation(Thread& thread, SiteHandle site, const Request& request, uintptr_t raw,
                        Source source) {
  if (raw == 0) {
    if (source == Source::kMimalloc) mimalloc::stop_allocating();
    return from_program_allocator(thread, site, request);
  }
  if (source == Source::kProgram || mimalloc::has_sane_link(raw))
    return adopt(thread, site, request, raw, source);
  mimalloc::abandon_heaps(true);
  thread.heap.refresh();
  sweep::everything({wire::Noticed::kAtAllocation, sites::get(site.number()).stack});
  if (findings::count() == 0) {
    notes::add(wire::NoteKind::kBlindSpot,
               "Something wrote over memory that was free, and no damaged block shows what. Run "
               "with --guard=all to find the instruction.");
  }
  return allocate_at(thread, site, request);
}

void* allocate_at(Thread& thread, SiteHandle site, const Request& request) {
  void* block = make_block(thread, site, request);
  if (thread.leak_exemptions != 0) shadow::exempt_from_leaks(address_of(block));
  return block;
}

}  // namespace heapledger::tracking
