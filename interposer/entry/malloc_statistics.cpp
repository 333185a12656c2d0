// mallinfo and malloc_trim, which would otherwise speak only of the part of the heap that glibc
// has.
#include <malloc.h>

#include <algorithm>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/heap/mappings.h"
#include "interposer/heap/program_allocator.h"
#include "interposer/heap/sampling.h"
#include "interposer/lifecycle/gate.h"
#include "interposer/scan/address_space.h"
#include "interposer/tracking/release.h"

namespace heapledger {
namespace {

// glibc has mallinfo2 since 2.33.
struct mallinfo2 widened_mallinfo() {
  static constinit elf::Next<struct mallinfo()> next("mallinfo");
  const struct mallinfo old = program_allocator::call(next.get());
  const auto wide = [](int value) { return size_t{static_cast<unsigned>(value)}; };
  return {wide(old.arena),    wide(old.ordblks), wide(old.smblks),  wide(old.hblks),
          wide(old.hblkhd),   wide(old.usmblks), wide(old.fsmblks), wide(old.uordblks),
          wide(old.fordblks), wide(old.keepcost)};
}

}  // namespace

// All bytes in use are in uordblks, so that it and its sum with hblkhd both follow the heap.
HEAPLEDGER_EXPORT struct mallinfo2 mallinfo2() noexcept {
  const Gate gate;
  auto* next = HEAPLEDGER_NEXT(mallinfo2).get();
  struct mallinfo2 info = next != nullptr ? program_allocator::call(next) : widened_mallinfo();
  if (!gate) return info;
  size_t obtained = info.arena + info.hblkhd;
  mappings::for_each([&](const mappings::Mapping& mapping) {
    if (mapping.owner == mappings::Owner::kMimalloc) obtained += resident_bytes_in(mapping.range);
  });
  if (sampling::has_run()) {
    // Our own figure is an estimate, and glibc's lacks only what mimalloc holds.
    const size_t ours = obtained - info.arena - info.hblkhd;
    info.arena += ours;
    info.uordblks += ours;
    return info;
  }
  info.uordblks = threads::bytes_in_use();
  info.arena = std::max(obtained, info.uordblks);
  info.fordblks = info.arena - info.uordblks;
  info.hblks = info.hblkhd = 0;
  return info;
}

HEAPLEDGER_EXPORT struct mallinfo mallinfo() noexcept {
  const struct mallinfo2 wide = mallinfo2();
  const auto narrow = [](size_t value) { return static_cast<int>(value); };
  return {narrow(wide.arena),    narrow(wide.ordblks), narrow(wide.smblks),  narrow(wide.hblks),
          narrow(wide.hblkhd),   narrow(wide.usmblks), narrow(wide.fsmblks), narrow(wide.uordblks),
          narrow(wide.fordblks), narrow(wide.keepcost)};
}

HEAPLEDGER_EXPORT int malloc_trim(size_t pad) noexcept {
  const Gate gate;
  bool released = false;
  if (gate) {
    tracking::empty_quarantine(gate.thread());
    gate.thread().spare_blocks.give_all_back();
    released = gate.thread().heap.trim();
  }
  return program_allocator::call(HEAPLEDGER_NEXT(malloc_trim).get(), pad) != 0 || released ? 1 : 0;
}

}  // namespace heapledger
