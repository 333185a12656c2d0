#include "interposer/hooks/python.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "interposer/blocks/mappings.h"
#include "interposer/hooks/hooks.h"
#include "interposer/hooks/python_shutdown.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/process/attachment.h"
#include "interposer/python/code.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/tracking/python_objects.h"

namespace heapledger::hooks {
namespace {

using python::interpreter;
using python::Stage;

// PyMemAllocatorEx. Ours keep the context, so a thread may see any mix of old and new.
struct Allocator {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t size);
  void (*free)(void* context, void* block);

  bool operator==(const Allocator&) const = default;
};

struct ArenaAllocator {
  void* context;
  void* (*allocate)(void* context, size_t size);
  void (*free)(void* context, void* arena, size_t size);
};

using Dealloc = void(void* object);
using Builtin = void*(void* module, void* arguments);

enum Domain : int { kRaw, kMemory, kObject, kDomainCount };

using attachment::Visit;

// Stands for a Visit where the process is known to be preloaded, and costs nothing.
struct Resident {
  explicit constexpr operator bool() const { return true; }
};

HEAPLEDGER_LASTING constinit std::array<Allocator, kDomainCount> originals{};
HEAPLEDGER_LASTING constinit ArenaAllocator original_arenas{};
HEAPLEDGER_LASTING constinit Dealloc* original_code_dealloc = nullptr;
constinit std::array<Allocator, kDomainCount> wrappers{};
constinit Builtin* original_statistics = nullptr;
constinit bool awaits_first_code = false;
constinit const char* allocator_name = nullptr;
constinit size_t largest_pooled = 0;  // Larger blocks go on to malloc.

[[gnu::always_inline]] inline void record(auto change) {
  if (const ReentrancyGuard entered; entered) [[likely]] {
    change(entered.thread());
  } else {
    heaps::lower_coverage(interpreter.heap, wire::Coverage::kPartial);
  }
}

[[gnu::always_inline]] inline bool needs_recording(size_t size) {
  return size - 1 < largest_pooled && !(sampling::is_on() && sampling::skips(size));
}

template <class Entrant>
[[gnu::always_inline]] inline void* recorded(void* block, size_t size, const arch::Frame& caller) {
  const Entrant admitted{};
  if (block == nullptr || !admitted) return block;
  record([&](Thread & thread) __attribute__((always_inline)) {
    python_objects::allocated(thread, address_of(block), size, caller);
  });
  return block;
}

// The wrappers jump to these, so that a call that is passed on leaves no frame.
namespace tracked {

template <Domain kDomain, class Entrant>
[[gnu::noipa]] void* malloc(void* context, size_t size) {
  void* block = originals[kDomain].malloc(context, size);
  // Not every block's start gets written, and a scan would take the old header for the block's.
  if (block != nullptr && largest_pooled == small_blocks::kLargest) {
    std::memset(block, 0, small_blocks::kSpacing);
    std::memset(
        static_cast<char*>(block) + (size > small_blocks::kSpacing ? small_blocks::kSpacing : 0), 0,
        small_blocks::kSpacing);
  }
  return recorded<Entrant>(block, size, arch::caller());
}

template <Domain kDomain, class Entrant>
[[gnu::noipa]] void* calloc(void* context, size_t count, size_t size) {
  return recorded<Entrant>(originals[kDomain].calloc(context, count, size), count * size,
                           arch::caller());
}

// A block of malloc's stays one, however small it gets.
bool is_pooled(uintptr_t block) {
  const auto mapping = mappings::at(block);
  return mapping && mapping->owner == mappings::Owner::kProgram;
}

template <Domain kDomain, class Entrant>
[[gnu::noipa]] void* realloc(void* context, void* old, size_t size) {
  void* block = originals[kDomain].realloc(context, old, size);
  const Entrant admitted{};
  if (block == nullptr || !admitted) return block;
  const arch::Frame caller = arch::caller();
  record([&](Thread& thread) {
    const bool was_pooled = old == nullptr || python_objects::freed(thread, address_of(old));
    // A pooled block may stay in place even for no bytes.
    const size_t counted = block == old ? std::max<size_t>(size, 1) : size;
    if (needs_recording(counted) &&
        (was_pooled || (sampling::has_run() && is_pooled(address_of(block))))) {
      python_objects::allocated(thread, address_of(block), counted, caller);
    }
  });
  return block;
}

template <Domain kDomain, class Entrant>
[[gnu::noipa]] void free(void* context, void* block) {
  if (const Entrant admitted{}; admitted) {
    python_shutdown::check(python_shutdown::Caller::kHoldsGil);
    if (interpreter.heap != 0)
      record([&](Thread& thread) { python_objects::freed(thread, address_of(block)); });
  }
  originals[kDomain].free(context, block);
}

}  // namespace tracked

template <Domain kDomain, class Entrant>
void* wrapped_malloc(void* context, size_t size) {
  return needs_recording(size) ? tracked::malloc<kDomain, Entrant>(context, size)
                               : originals[kDomain].malloc(context, size);
}

template <Domain kDomain, class Entrant>
void* wrapped_calloc(void* context, size_t count, size_t size) {
  // The interpreter has checked the product.
  return needs_recording(count * size) ? tracked::calloc<kDomain, Entrant>(context, count, size)
                                       : originals[kDomain].calloc(context, count, size);
}

template <Domain kDomain, class Entrant>
void* wrapped_realloc(void* context, void* block, size_t size) {
  if constexpr (std::is_same_v<Entrant, Visit>)
    return tracked::realloc<kDomain, Entrant>(context, block, size);
  const small_blocks::Cell* cell = small_blocks::cell(address_of(block));
  const bool is_unknown =
      (cell == nullptr || !cell->is_live()) && !block_table::may_hold(address_of(block));
  return is_unknown && size > largest_pooled
             ? originals[kDomain].realloc(context, block, size)
             : tracked::realloc<kDomain, Entrant>(context, block, size);
}

template <Domain kDomain, class Entrant>
void wrapped_free(void* context, void* block) {
  return sampling::is_on() && !python_objects::may_be_known(address_of(block))
             ? originals[kDomain].free(context, block)
             : tracked::free<kDomain, Entrant>(context, block);
}

void wrapped_raw_free(void* context, void* block) {
  if (const Visit visit; visit) python_shutdown::check(python_shutdown::Caller::kAny);
  originals[kRaw].free(context, block);
}

// All arenas are one site, the interpreter's: which line needs a new one is chance.
void* wrapped_arena_allocate(void* context, size_t size) {
  const Visit visit;
  tls.maps_arena = visit && interpreter.heap != 0;
  void* arena = original_arenas.allocate(context, size);
  tls.maps_arena = false;
  return arena;
}

// The stacks of frames come from here too.
void wrapped_arena_free(void* context, void* arena, size_t size) {
  const Visit visit;
  if (!visit) return original_arenas.free(context, arena, size);
  python_shutdown::check(python_shutdown::Caller::kAny);
  ++interpreter.changes;
  if (interpreter.heap != 0) {
    record([&](Thread& thread) {
      small_blocks::clear({address_of(arena), address_of(arena) + size},
                          [&](uintptr_t /*address*/, small_blocks::Cell& cell) {
                            python_objects::release_cell(thread, cell);
                          });
    });
  }
  original_arenas.free(context, arena, size);
}

Allocator allocator_of(Domain domain) {
  Allocator allocator{};
  python::function<void(Domain, Allocator*)>("PyMem_GetAllocator")(domain, &allocator);
  return allocator;
}

void set_allocators(std::array<Allocator, kDomainCount> allocators) {
  for (const Domain domain : {kRaw, kMemory, kObject})
    python::function<void(Domain, Allocator*)>("PyMem_SetAllocator")(domain, &allocators[domain]);
}

bool allocators_are(const std::array<Allocator, kDomainCount>& allocators) {
  return allocator_of(kMemory) == allocators[kMemory] &&
         allocator_of(kObject) == allocators[kObject];
}

// sys._debugmallocstats says nothing of the pools unless it sees their own allocator.
void* wrapped_statistics(void* module, void* arguments) {
  if (!allocators_are(wrappers)) return original_statistics(module, arguments);
  std::array shown = wrappers;
  shown[kObject].malloc = originals[kObject].malloc;
  set_allocators(shown);
  void* result = original_statistics(module, arguments);
  set_allocators(wrappers);
  return result;
}

void wrap_statistics() {
  const uintptr_t function =
      python::function<uintptr_t(const char*)>("PySys_GetObject")("_debugmallocstats");
  if (function == 0 || python::field(function + python::kTypeOffset) !=
                           python::address_of_variable("PyCFunction_Type")) {
    return;
  }
  // Its code follows its name.
  auto** code = pointer_to<Builtin*>(python::field(function + python::kMethodOffset) + 8);
  original_statistics = std::exchange(*code, wrapped_statistics);
}

void wrapped_code_dealloc(void* object) {
  if (const Visit visit; visit) python::code::forget(address_of(object));
  original_code_dealloc(object);
  // Here the interpreter may be called, and the first comes before any of the program's code.
  if (awaits_first_code && std::exchange(awaits_first_code, false) && interpreter.heap != 0 &&
      !python_shutdown::has_begun())
    wrap_statistics();
}

template <Domain kDomain, class Entrant>
Allocator wrapper_for() {
  Allocator wrapper = originals[kDomain];
  wrapper.free = wrapped_free<kDomain, Entrant>;
  if (interpreter.heap == 0) return wrapper;
  return {wrapper.context, wrapped_malloc<kDomain, Entrant>, wrapped_calloc<kDomain, Entrant>,
          wrapped_realloc<kDomain, Entrant>, wrapped_free<kDomain, Entrant>};
}

bool has_mapped_memory() {
  bool found = false;
  mappings::for_each([&](const mappings::Mapping& mapping) {
    const uint32_t module = stack_tree::innermost_module(sites::get(mapping.site).stack);
    found |= module != 0 && modules::get(module).map == interpreter.map;
  });
  return found;
}

void declare_heap() {
  constexpr size_t kDebugBytes = 24;
  const std::string_view name = allocator_name != nullptr ? allocator_name : "";
  if (!name.starts_with(wire::kPymallocHeap)) return;
  largest_pooled = small_blocks::kLargest - (name == wire::kPymallocHeap ? 0 : kDebugBytes);
  wire::Heap heap = {
      .name = wire::kPymallocHeap, .within = wire::kMmapHeap, .can_be_scanned = true};
  if (sampling::has_run()) {
    heap.coverage = wire::Coverage::kSampled;
  } else if (has_mapped_memory()) {
    heap.coverage = wire::Coverage::kPartial;
  }
  interpreter.heap = heaps::declare(heap);
}

template <class Function>
void note_wrapped(Function* original, Function* wrapper) {
  if (original != wrapper)
    note_replaced(reinterpret_cast<uintptr_t>(original), reinterpret_cast<uintptr_t>(wrapper));
}

void wrap_allocators() {
  // Another hook may be passing calls on to the wrappers of an earlier attach.
  if (attachment::is_late() && allocator_name == nullptr && originals[kRaw].free != nullptr) return;
  for (const Domain domain : {kRaw, kMemory, kObject}) originals[domain] = allocator_of(domain);
  wrappers = attachment::is_late() ? std::array{originals[kRaw], wrapper_for<kMemory, Visit>(),
                                                wrapper_for<kObject, Visit>()}
                                   : std::array{originals[kRaw], wrapper_for<kMemory, Resident>(),
                                                wrapper_for<kObject, Resident>()};
  wrappers[kRaw].free = wrapped_raw_free;
  for (const Domain domain : {kRaw, kMemory, kObject}) {
    note_wrapped(originals[domain].malloc, wrappers[domain].malloc);
    note_wrapped(originals[domain].calloc, wrappers[domain].calloc);
    note_wrapped(originals[domain].realloc, wrappers[domain].realloc);
    note_wrapped(originals[domain].free, wrappers[domain].free);
  }
  set_allocators(wrappers);
}

void wrap_arena_allocator() {
  ArenaAllocator arenas{};
  python::function<void(ArenaAllocator*)>("PyObject_GetArenaAllocator")(&arenas);
  if (original_arenas.free != nullptr && arenas.free != original_arenas.free) return;
  original_arenas = arenas;
  arenas.allocate = wrapped_arena_allocate;
  arenas.free = wrapped_arena_free;
  note_wrapped(original_arenas.allocate, arenas.allocate);
  note_wrapped(original_arenas.free, arenas.free);
  python::function<void(ArenaAllocator*)>("PyObject_SetArenaAllocator")(&arenas);
}

void join_first_life() {
  if (!python::passes_inspection()) return;
  auto* name_allocator = python::function<const char*()>("_PyMem_GetCurrentAllocatorName");
  allocator_name = name_allocator != nullptr ? name_allocator() : nullptr;
  interpreter.heap = 0;
  if (!attachment::is_late()) original_arenas = {};
  awaits_first_code = !attachment::is_late();
  declare_heap();
  wrap_allocators();
  Dealloc*& dealloc = *pointer_to<Dealloc*>(interpreter.code_type + python::kDeallocOffset);
  original_code_dealloc = dealloc;
  note_wrapped(original_code_dealloc, wrapped_code_dealloc);
  std::atomic_ref(dealloc).store(wrapped_code_dealloc);
}

// From 3.12 on it starts again with its own allocators.
void join_later_life() {
  python_shutdown::note_restart();
  if (allocators_are(originals)) {
    set_allocators(wrappers);
  } else if (!allocators_are(wrappers) && interpreter.heap != 0) {
    heaps::lower_coverage(interpreter.heap, wire::Coverage::kPartial);
  }
}

// Python would say that it does not know its allocator.
uintptr_t name_current_allocator(const Hook& hook, const Arguments& arguments,
                                 const arch::Frame& /*caller*/) {
  return interpreter.stage >= Stage::kRunning && allocators_are(wrappers)
             ? address_of(allocator_name)
             : hook.call_original(arguments);
}

}  // namespace

void hook_python(Library& library) {
  if (ReentrancyGuard::refuses_all() || !python::adopt(library.map())) return;
  python_shutdown::prepare();
  library.hook("_PyMem_GetCurrentAllocatorName", {name_current_allocator});
}

void join_python() {
  if (python_shutdown::has_begun() || !python_shutdown::has_main_interpreter()) return;
  const SignalBlock blocked;
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked || interpreter.stage == Stage::kRunning) return;
  interpreter.stage == Stage::kLoaded ? join_first_life() : join_later_life();
  if (!python::is_present()) return;
  wrap_arena_allocator();
  ++interpreter.dead_code_objects;
  ++interpreter.changes;
  interpreter.stage = Stage::kRunning;
  advance_epoch();
}

}  // namespace heapledger::hooks
