// The malloc heap of a process that was joined late. Its allocator goes on making every block, so
// that the hooks can be taken out again at any moment, and the new ones go into the block table.
#include <algorithm>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/unsampled.h"
#include "interposer/elf/link_chain.h"
#include "interposer/faults/shortages.h"
#include "interposer/hooks/allocator_calls.h"
#include "interposer/lifecycle/attach.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/process/attachment.h"
#include "interposer/process/notes.h"
#include "interposer/stack/modules.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/table_blocks.h"
#include "interposer/tracking/unload.h"

namespace heapledger::hooks {
namespace {

using wire::Entry;
using wire::kMallocHeap;

// These have stand-ins of their own, which cost an unsampled call little.
enum Common : uint8_t {
  kMalloc,
  kCalloc,
  kFree,
  kNew,
  kNewArray,
  kDelete,
  kDeleteArray,
  kSizedDelete,
  kSizedDeleteArray,
  kCommonCount
};

HEAPLEDGER_LASTING constinit std::array<uintptr_t, kCommonCount> common_originals{};

// False if the executable has the allocator, and frees without our seeing it.
constinit bool sees_all_calls = false;
constinit bool can_measure_blocks = false;

template <class Function>
Function* original(Common function) {
  return reinterpret_cast<Function*>(common_originals[function]);
}

bool is_the_allocators_own(const arch::Frame& caller) {
  return tls.in_program_allocator || program_allocator::has_code_at(caller.pc);
}

bool is_the_loaders(const arch::Frame& caller) {
  return unsampled::loader_code.contains(arch::code_address(caller.pc));
}

void add_block(Range block, Entry entry, const arch::Frame& caller) {
  const ReentrancyGuard entered;
  if (!entered) return heaps::lower_coverage(kMallocHeap, wire::Coverage::kPartial);
  Thread& thread = entered.thread();
  if (is_the_loaders(caller) && sites::at(thread, caller, entry).has(SiteHandle::kInDlopen)) {
    if (const Locked locked(wiped_at_fork().tables_lock); locked) modules::add_loaded();
  }
  if (!sees_all_calls) return;
  if (block.begin != 0) {
    table_blocks::allocated(thread, entry, block, caller);
  } else if (block.size() != 0) {
    const int errno_before = errno;
    shortages::add({sites::stack_at(thread, caller), entry, 0, kMallocHeap}, block.size());
    errno = errno_before;
  }
}

std::optional<block_table::Entry> remove_block(uintptr_t block, const arch::Frame& caller) {
  const ReentrancyGuard entered;
  if (!entered) {
    heaps::lower_coverage(kMallocHeap, wire::Coverage::kPartial);
    return std::nullopt;
  }
  if (is_the_loaders(caller) && modules::is_known(pointer_to<link_map>(block)))
    tracking::forget_module(pointer_to<link_map>(block));
  const auto known = table_blocks::freed(entered.thread(), kMallocHeap, block);
  if (!known && can_measure_blocks && !sampling::has_run())
    heaps::count_older_as_freed(
        kMallocHeap,
        program_allocator::call(program_allocator::next().usable_size, pointer_to(block)));
  return known;
}

[[gnu::noinline]] void note_allocation(Range block, Entry entry, const arch::Frame& caller) {
  if (const attachment::Visit visit; visit && !is_the_allocators_own(caller))
    add_block(block, entry, caller);
}

[[gnu::noinline]] void note_release(uintptr_t block, const arch::Frame& caller) {
  attach::leave_if_due();
  if (const attachment::Visit visit; visit && !is_the_allocators_own(caller))
    remove_block(block, caller);
}

// An address that is still in the table shows that a free has gone unseen.
[[gnu::always_inline]] inline void* noted(void* block, size_t size, Entry entry,
                                          const arch::Frame& caller) {
  const uintptr_t start = address_of(block);
  if (!sampling::is_on() || block_table::may_hold(start) || is_the_loaders(caller) ||
      !sampling::skips(size))
    note_allocation({start, start + size}, entry, arch::Frame(caller));
  return block;
}

void* watched_malloc(size_t size) {
  attach::leave_if_due();
  return noted(program_allocator::call(original<void*(size_t)>(kMalloc), size), size,
               Entry::kMalloc, arch::caller());
}

void* watched_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return noted(program_allocator::call(original<void*(size_t, size_t)>(kCalloc), count, size),
               bytes, Entry::kCalloc, arch::caller());
}

// It may throw, so nothing must be left to undo.
template <Common kFunction, Entry kEntry>
void* watched_new(size_t size) {
  return noted(original<void*(size_t)>(kFunction)(size), size, kEntry, arch::caller());
}

template <Common kFunction>
void watched_free(void* block, size_t size_if_any) {
  const arch::Frame caller = arch::caller();
  if (block != nullptr &&
      (!sampling::is_on() || block_table::may_hold(address_of(block)) || is_the_loaders(caller)))
    note_release(address_of(block), arch::Frame(caller));
  program_allocator::call(original<void(void*, size_t)>(kFunction), block, size_if_any);
}

Entry entry_of(const AllocatorCall& call) {
  if (call.name.starts_with("_Zn")) return call.name[3] == 'w' ? Entry::kNew : Entry::kNewArray;
  if (call.resizes()) return Entry::kRealloc;
  if (call.does == Does::kAllocateInto) return Entry::kPosixMemalign;
  if (call.name == "aligned_alloc") return Entry::kAlignedAlloc;
  if (call.name == "valloc") return Entry::kValloc;
  return call.name == "memalign" ? Entry::kMemalign : Entry::kMalloc;
}

uintptr_t watch_malloc_call(const Hook& hook, const Arguments& arguments,
                            const arch::Frame& caller) {
  if (is_the_allocators_own(caller)) return hook.call_original(arguments);
  const auto& call = *static_cast<const AllocatorCall*>(hook.detail);
  const CallValues values = values_of(call, arguments);
  const bool takes_block = (call.resizes() || call.does == Does::kRelease) && values.pointer != 0;
  const auto old = takes_block ? remove_block(values.pointer, caller) : std::nullopt;
  const auto run = [&] { return hook.call_original(arguments); };
  const uintptr_t result = call.name.starts_with("_Zn") ? run() : program_allocator::call(&run);
  if (call.does == Does::kRelease) return result;
  const uintptr_t block = block_of(call, values, result);
  if (values.names_arena) heaps::lower_coverage(kMallocHeap, wire::Coverage::kPartial);
  add_block({block, block + values.size}, entry_of(call), caller);
  if (block == 0 && old && values.size != 0 && call.does == Does::kResize) {
    if (const ReentrancyGuard entered; entered) table_blocks::kept(entered.thread(), *old);
  }
  return result;
}

constexpr auto kFurtherCalls = std::to_array<AllocatorCall>({
    {"reallocarray", Does::kResize, "pss"},
    {"pvalloc", Does::kAllocate, "s"},
    {"cfree", Does::kRelease, "p"},
    {"_ZnwmRKSt9nothrow_t", Does::kAllocate, "s"},
    {"_ZnamRKSt9nothrow_t", Does::kAllocate, "s"},
    {"_ZnwmSt11align_val_t", Does::kAllocate, "s"},
    {"_ZnamSt11align_val_t", Does::kAllocate, "s"},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", Does::kAllocate, "s"},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", Does::kAllocate, "s"},
    {"_ZdlPvRKSt9nothrow_t", Does::kRelease, "p"},
    {"_ZdaPvRKSt9nothrow_t", Does::kRelease, "p"},
    {"_ZdlPvSt11align_val_t", Does::kRelease, "p"},
    {"_ZdaPvSt11align_val_t", Does::kRelease, "p"},
    {"_ZdlPvmSt11align_val_t", Does::kRelease, "p"},
    {"_ZdaPvmSt11align_val_t", Does::kRelease, "p"},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", Does::kRelease, "p"},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", Does::kRelease, "p"},
});

// A C++ runtime's operators are seen where they call malloc and free. An allocator's own do not.
bool hook_all_calls(Library& library) {
  bool is_all_hooked = true;
  const auto replace = [&](std::string_view symbol, Common function, auto* stand_in) {
    is_all_hooked &=
        library.replace(symbol, reinterpret_cast<uintptr_t>(stand_in), common_originals[function]);
  };
  replace("malloc", kMalloc, watched_malloc);
  replace("calloc", kCalloc, watched_calloc);
  replace("free", kFree, watched_free<kFree>);
  if (!sees_all_calls) return true;
  replace("_Znwm", kNew, watched_new<kNew, Entry::kNew>);
  replace("_Znam", kNewArray, watched_new<kNewArray, Entry::kNewArray>);
  replace("_ZdlPv", kDelete, watched_free<kDelete>);
  replace("_ZdaPv", kDeleteArray, watched_free<kDeleteArray>);
  replace("_ZdlPvm", kSizedDelete, watched_free<kSizedDelete>);
  replace("_ZdaPvm", kSizedDeleteArray, watched_free<kSizedDeleteArray>);
  for (const AllocatorCalls calls : {kStandardCalls, AllocatorCalls(kFurtherCalls), kJemallocCalls,
                                     kTcmallocCalls, kMimallocCalls}) {
    for (const AllocatorCall& call : calls) {
      if (call.changes_blocks())
        is_all_hooked &= library.hook(call.name, {watch_malloc_call, &call});
    }
  }
  return is_all_hooked;
}

}  // namespace

void hook_malloc_late(Library& library) {
  const link_map* in_executable = elf::earlier_definer("malloc");
  if (&library.map() != (in_executable != nullptr ? in_executable : program_allocator::definer()))
    return;
  // Even then the loader's calls are watched, since they show libraries coming and going.
  sees_all_calls = in_executable == nullptr;
  if (sees_all_calls && library.defines("malloc_usable_size")) {
    can_measure_blocks = true;
    heaps::count_older_as_freed(kMallocHeap, 0);
  }
  if (hook_all_calls(library)) return;
  heaps::lower_coverage(kMallocHeap, wire::Coverage::kPartial);
  notes::add(wire::NoteKind::kBlindSpot,
             "The allocator's symbol table could not be changed, so the calls of libraries that "
             "were bound after the attach were not seen.");
}

}  // namespace heapledger::hooks
