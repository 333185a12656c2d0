#include "interposer/hooks/pools.h"

#include <algorithm>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/elf/link_chain.h"
#include "interposer/hooks/allocator_calls.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/platform/text.h"
#include "interposer/tracking/table_blocks.h"

namespace heapledger {
namespace {

using hooks::AllocatorCall;
using hooks::Does;

struct Pool {
  std::string_view heap;
  std::string_view mark;    // A function by which a library is known to be this pool.
  std::string_view prefix;  // Which its build puts before each name.
  const hooks::AllocatorCalls* calls;
};

constexpr auto kPools = std::to_array<Pool>({
    {"tbb", "scalable_allocation_mode", "", &hooks::kTbbCalls},
    {"mimalloc", "mi_malloc", "", &hooks::kMimallocCalls},
    {"jemalloc", "mallocx", "", &hooks::kJemallocCalls},
    {"jemalloc", "mallocx", "je_", &hooks::kJemallocCalls},
    {"jemalloc", "mallocx", "je_arrow_", &hooks::kJemallocCalls},
    {"jemalloc", "mallocx", "_rjem_", &hooks::kJemallocCalls},
});

struct PoolLibrary {
  std::atomic<uint32_t> heap = 0;  // 0 while the entry is free.
  Range extent;
};

constinit std::array<PoolLibrary, 8> pool_libraries;

std::optional<block_table::Entry> note_free(uint32_t heap, uintptr_t pointer) {
  if (!block_table::may_hold(pointer)) return std::nullopt;
  const ReentrancyGuard entered;
  if (!entered) heaps::lower_coverage(heap, wire::Coverage::kPartial);
  return entered ? table_blocks::freed(entered.thread(), heap, pointer) : std::nullopt;
}

void note_allocation(uint32_t heap, Range block, const arch::Frame& caller) {
  if (block.begin == 0) return;
  if (const ReentrancyGuard entered; entered) {
    table_blocks::allocated(entered.thread(), heap, block, caller);
  } else {
    heaps::lower_coverage(heap, wire::Coverage::kPartial);
  }
}

uintptr_t watch_call(const hooks::Hook& hook, const hooks::Arguments& arguments,
                     const arch::Frame& caller) {
  const hooks::OutermostCall outermost(tls.pool_call_at, caller.sp);
  if (!outermost || tls.in_program_allocator) return hook.call_original(arguments);
  const auto& call = *static_cast<const AllocatorCall*>(hook.detail);
  const hooks::CallValues values = values_of(call, arguments);
  const auto old = call.resizes() || call.does == Does::kRelease
                       ? note_free(hook.heap, values.pointer)
                       : std::nullopt;
  const uintptr_t result = hook.call_original(arguments);
  if (call.does == Does::kRelease) return result;
  const uintptr_t block = block_of(call, values, result);
  // An arena's blocks may all go in one call that we do not see.
  if (values.names_arena) heaps::lower_coverage(hook.heap, wire::Coverage::kPartial);
  note_allocation(hook.heap, {block, block + values.size}, caller);
  if (block == 0 && old && values.size != 0 && call.does == Does::kResize) {
    if (const ReentrancyGuard entered; entered) table_blocks::kept(entered.thread(), *old);
  }
  return result;
}

Text<64> name_in(const Pool& pool, std::string_view function) {
  Text<64> name;
  name << pool.prefix << function;
  return name;
}

bool hook_calls(hooks::Library& library, const Pool& pool, hooks::AllocatorCalls calls,
                uint32_t heap) {
  return std::ranges::all_of(calls, [&](const AllocatorCall& call) {
    return !call.changes_blocks() ||
           library.hook(name_in(pool, call.name).view(), {watch_call, &call, heap});
  });
}

// mimalloc has many more ways to allocate than are worth a row each.
void look_for_unknown_calls(const link_map& map) {
  const uint32_t heap = heaps::named("mimalloc");
  if (heap == 0 || pools::with_code_at(address_of(map.l_ld)) != 0) return;
  elf::Object(map).for_each_binding([&](const char* symbol, uintptr_t& /*slot*/) {
    const std::string_view name = symbol;
    if (!name.starts_with("mi_") ||
        std::ranges::count(hooks::kMimallocCalls, name, &AllocatorCall::name) != 0)
      return;
    for (const std::string_view part : {"alloc", "_new", "dup"}) {
      if (name.find(part) != std::string_view::npos)
        heaps::lower_coverage(heap, wire::Coverage::kPartial);
    }
  });
}

void hook_pool(hooks::Library& library, const Pool& pool) {
  wire::Heap description;
  description.name = pool.heap;
  description.within = wire::kMmapHeap;
  description.can_be_scanned = true;
  const uint32_t heap = heaps::declare(description);
  if (heap == 0) return;
  const link_map& map = library.map();
  const Range extent = elf::extent_of(map);
  auto* entry = std::ranges::find_if(pool_libraries,
                                     [](const PoolLibrary& other) { return other.heap == 0; });
  if (entry != pool_libraries.end()) {
    entry->extent = extent;
    entry->heap = heap;
  }
  // A large library has the pool linked in, and calls it directly too.
  constexpr size_t kLargestOfItsOwn = size_t{8} << 20;
  const bool is_all_seen = hook_calls(library, pool, *pool.calls, heap) &&
                           hook_calls(library, pool, hooks::kStandardCalls, heap) &&
                           !library.may_have_been_called() && extent.size() <= kLargestOfItsOwn;
  if (!is_all_seen) heaps::lower_coverage(heap, wire::Coverage::kPartial);
  if (!library.may_have_been_called())
    elf::for_each_object([](const link_map& other) { look_for_unknown_calls(other); });
}

}  // namespace

void hooks::hook_pools(Library& library) {
  const link_map& map = library.map();
  // The allocator behind malloc is that heap, and an executable calls its own functions directly.
  if (ReentrancyGuard::refuses_all() || &map == program_allocator::implementer() ||
      &map == elf::earlier_definer("malloc")) {
    return;
  }
  const auto* pool = std::ranges::find_if(kPools, [&](const Pool& candidate) {
    return !elf::is_executable(map) && library.defines(name_in(candidate, candidate.mark).view());
  });
  if (pool != kPools.end()) {
    hook_pool(library, *pool);
  } else {
    look_for_unknown_calls(map);
  }
}

uint32_t pools::with_code_at(uintptr_t address) {
  for (const PoolLibrary& library : pool_libraries) {
    if (const uint32_t heap = library.heap; heap != 0 && library.extent.contains(address))
      return heap;
  }
  return 0;
}

void pools::forget_library_at(Range extent) {
  for (PoolLibrary& library : pool_libraries) {
    if (extent.contains(library.extent.begin)) library.heap = 0;
  }
}

}  // namespace heapledger
