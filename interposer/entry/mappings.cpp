// The mmap heap: anonymous memory that the program maps itself.
#include "interposer/blocks/mappings.h"
#include "interposer/blocks/mimalloc.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/faults/places.h"
#include "interposer/hooks/hooks.h"
#include "interposer/hooks/pools.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/process/attachment.h"
#include "interposer/stack/modules.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/release.h"

namespace heapledger {
namespace {

using mappings::Mapping;
using mappings::Owner;

Range pages_of(const void* start, size_t bytes) {
  return {address_of(start), address_of(start) + align_up(bytes, page_size())};
}

// A handler may jump out of mmap, unlike malloc, so none runs while these hold a ReentrancyGuard.
void record(Mapping mapping, wire::Entry entry, const arch::Frame& caller) {
  const SignalBlock blocked;
  const bool is_allocators = tls.in_program_allocator || program_allocator::has_code_at(caller.pc);
  if (is_allocators) mapping.owner = Owner::kProgramAllocator;
  if (mapping.pool == 0) mapping.pool = static_cast<uint8_t>(pools::with_code_at(caller.pc));
  const ReentrancyGuard entered;
  if (ReentrancyGuard::refuses_all()) return;
  if (entered && mapping.owner == Owner::kProgram && !tls.maps_for_driver_block) {
    const SiteKind kind = {entry, wire::kMmapHeap};
    mapping.site = tls.maps_arena ? sites::of_call(caller, kind)
                                  : sites::at(entered.thread(), caller, kind).number();
  }
  mappings::add(entered ? &entered.thread().counters : nullptr, mapping);
}

// Before the kernel is asked, since another thread may then map the same addresses at once.
void forget(Range range) {
  const SignalBlock blocked;
  const ReentrancyGuard entered;
  if (entered) heaps::prepare_to_fall(wire::kMmapHeap);
  if (!ReentrancyGuard::refuses_all())
    mappings::remove(entered ? &entered.thread().counters : nullptr, range);
}

void* map(void* hint, size_t bytes, int protection, int flags, int descriptor, off_t offset,
          const arch::Frame& caller) {
  void* start = HEAPLEDGER_NEXT(mmap)(hint, bytes, protection, flags, descriptor, offset);
  if (start == MAP_FAILED) return start;
  if ((flags & MAP_ANONYMOUS) != 0) {
    record({pages_of(start, bytes), Owner::kProgram, (flags & MAP_SHARED) != 0, 0,
            protection == PROT_NONE},
           wire::Entry::kMmap, caller);
  } else if ((flags & MAP_FIXED) != 0) {
    forget(pages_of(start, bytes));
  }
  return start;
}

int unmap(void* start, size_t bytes) {
  const Range pages = pages_of(start, bytes);
  if (pages.begin % page_size() == 0 && pages.begin < pages.end &&
      pages.end <= shadow::kAddressLimit) {
    if (attachment::is_late() && !mappings::at(pages.begin))
      heaps::count_older_as_freed(wire::kMmapHeap, pages.size());
    forget(pages);
  }
  return HEAPLEDGER_NEXT(munmap)(start, bytes);
}

void* remap(void* start, size_t old_bytes, size_t new_bytes, int flags, void* destination,
            const arch::Frame& caller) {
  const SignalBlock blocked;
  ensure_set_up();
  auto old = ReentrancyGuard::refuses_all() ? std::nullopt : mappings::at(address_of(start));
  if (address_of(start) % page_size() != 0) old.reset();
  if (old)
    old->range = {address_of(start), std::min(old->range.end, pages_of(start, old_bytes).end)};
  const bool leaves_old = old && (flags & MREMAP_DONTUNMAP) == 0;
  if (leaves_old) forget(pages_of(start, old_bytes));
  void* moved = HEAPLEDGER_NEXT(mremap)(start, old_bytes, new_bytes, flags, destination);
  if (moved != MAP_FAILED && old) {
    record({pages_of(moved, new_bytes), old->owner, old->is_shared, 0, old->is_closed, old->pool},
           wire::Entry::kMremap, caller);
  } else if (moved != MAP_FAILED && (flags & MREMAP_FIXED) != 0) {
    forget(pages_of(moved, new_bytes));
  } else if (moved == MAP_FAILED && leaves_old) {
    const ReentrancyGuard entered;
    mappings::add(entered ? &entered.thread().counters : nullptr, *old);
  }
  return moved;
}

void* move_break(intptr_t change, const arch::Frame& caller) {
  void* before = HEAPLEDGER_NEXT(sbrk)(change);
  const uintptr_t start = address_of(before);
  const uintptr_t end = start + static_cast<uintptr_t>(change);
  if (before != MAP_FAILED && change > 0) record({{start, end}}, wire::Entry::kMmap, caller);
  if (before != MAP_FAILED && change < 0) forget({end, start});
  return before;
}

bool may_be_in_block(uintptr_t address) {
  const auto mapping = mappings::at(address);
  return !(mapping && mapping->owner == mappings::Owner::kProgram) &&
         live_block_holding(address).user != 0;
}

int protect(Range pages, int protection, FunctionRef<int()> call) {
  if (ReentrancyGuard::refuses_all()) return call();
  if ((protection & PROT_WRITE) == 0 && !tracking::blocks_may_be_protected &&
      !tls.in_program_allocator && may_be_in_block(pages.begin)) {
    tracking::blocks_may_be_protected = true;
    // When mimalloc takes pages back into use, it opens those around them too.
    mimalloc::stop_allocating();
  }
  if (call() != 0) return -1;
  if (protection == PROT_NONE || mappings::any_is_closed()) {
    const SignalBlock blocked;
    const ReentrancyGuard entered;
    if (entered && protection == PROT_NONE) heaps::prepare_to_fall(wire::kMmapHeap);
    mappings::set_closed(entered ? &entered.thread().counters : nullptr, pages,
                         protection == PROT_NONE);
  }
  return 0;
}

enum class Function : uint8_t { kMap, kUnmap, kRemap, kMoveBreak, kProtect };

struct LateRow {
  std::string_view name;
  Function function;
};

constexpr auto kLateRows = std::to_array<LateRow>({{"mmap", Function::kMap},
                                                   {"mmap64", Function::kMap},
                                                   {"munmap", Function::kUnmap},
                                                   {"mremap", Function::kRemap},
                                                   {"sbrk", Function::kMoveBreak},
                                                   {"mprotect", Function::kProtect}});

uintptr_t watch_mapping_call(const hooks::Hook& hook, const hooks::Arguments& with,
                             const arch::Frame& caller) {
  void* start = pointer_to(with[0]);
  const auto number = [&](size_t index) { return static_cast<int>(with[index]); };
  switch (static_cast<const LateRow*>(hook.detail)->function) {
    case Function::kMap:
      return address_of(map(start, with[1], number(2), number(3), number(4),
                            static_cast<off_t>(with[5]), caller));
    case Function::kUnmap:
      return unmap(start, with[1]);
    case Function::kRemap:
      return address_of(remap(start, with[1], with[2], number(3), pointer_to(with[4]), caller));
    case Function::kMoveBreak:
      return address_of(move_break(static_cast<intptr_t>(with[0]), caller));
    default:
      return protect(pages_of(start, with[1]), number(2),
                     [&] { return static_cast<int>(hook.call_original(with)); });
  }
}

}  // namespace

void hooks::hook_mappings_late(Library& library) {
  heaps::count_older_as_freed(wire::kMmapHeap, 0);
  for (const LateRow& row : kLateRows) {
    if (&library.map() == elf::next_definer(row.name) &&
        !library.hook(row.name, {watch_mapping_call, &row}))
      heaps::lower_coverage(wire::kMmapHeap, wire::Coverage::kPartial);
  }
}

HEAPLEDGER_EXPORT void* mmap(void* hint, size_t bytes, int protection, int flags, int descriptor,
                             off_t offset) noexcept {
  return map(hint, bytes, protection, flags, descriptor, offset, arch::caller());
}

HEAPLEDGER_EXPORT void* mmap64(void* hint, size_t bytes, int protection, int flags, int descriptor,
                               off64_t offset) noexcept {
  return map(hint, bytes, protection, flags, descriptor, offset, arch::caller());
}

HEAPLEDGER_EXPORT int munmap(void* start, size_t bytes) noexcept { return unmap(start, bytes); }

HEAPLEDGER_EXPORT void* mremap(void* start, size_t old_bytes, size_t new_bytes, int flags,
                               ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* destination = va_arg(rest, void*);
  va_end(rest);
  return remap(start, old_bytes, new_bytes, flags, destination, arch::caller());
}

HEAPLEDGER_EXPORT void* sbrk(intptr_t change) noexcept {
  return move_break(change, arch::caller());
}

HEAPLEDGER_EXPORT int mprotect(void* start, size_t bytes, int protection) noexcept {
  return protect(pages_of(start, bytes), protection,
                 [&] { return HEAPLEDGER_NEXT(mprotect)(start, bytes, protection); });
}

HEAPLEDGER_EXPORT int pkey_mprotect(void* start, size_t bytes, int protection, int key) noexcept {
  return protect(pages_of(start, bytes), protection, [&] {
    auto* next = HEAPLEDGER_NEXT(pkey_mprotect).get();  // Since glibc 2.27.
    return next != nullptr ? next(start, bytes, protection, key)
                           : static_cast<int>(HEAPLEDGER_NEXT(syscall)(SYS_pkey_mprotect, start,
                                                                       bytes, protection, key));
  });
}

}  // namespace heapledger
