// The extended calls of the allocator behind malloc, if that is not glibc's. A program may pass
// them a pointer from malloc, so each that takes a pointer must know our blocks; the common ones
// that allocate are tracked as well.
#include <algorithm>
#include <optional>

#include "interposer/accounts/heaps.h"
#include "interposer/elf/link_chain.h"
#include "interposer/entry/calls.h"
#include "interposer/hooks/allocator_calls.h"
#include "interposer/process/notes.h"

namespace heapledger::hooks {
namespace {

void note_untracked_blocks() {
  if (!heaps::is_complete(wire::kMallocHeap)) return;
  heaps::lower_coverage(wire::kMallocHeap, wire::Coverage::kPartial);
  notes::add(wire::NoteKind::kBlindSpot,
             "The program allocates from heaps or arenas of its own in its allocator. Those blocks "
             "are not tracked, and the leak scan takes all of that allocator's memory for roots.");
}

calls::Request request_for(const CallValues& values) {
  // A bad alignment is left to the allocator to refuse.
  return {.size = is_power_of_two(values.alignment) ? values.size : SIZE_MAX,
          .alignment = std::max(calls::valid_alignment(values.alignment), block::kAlignment),
          .zeroed = values.zeroed};
}

// Empty if the original must do the work.
std::optional<uintptr_t> do_ourselves(const AllocatorCall& call, const CallValues& values,
                                      const arch::Frame& caller) {
  calls::Request request = request_for(values);
  void* pointer = pointer_to(values.pointer);
  if (call.does == Does::kAllocateInto) {
    void* block = calls::try_allocate(request, caller);
    if (block != nullptr) *static_cast<void**>(pointer) = block;
    return block != nullptr ? std::optional<uintptr_t>(0) : std::nullopt;
  }
  if (call.does == Does::kAllocate || (call.resizes() && pointer == nullptr)) {
    if (values.names_arena) note_untracked_blocks();
    void* block = values.names_arena ? nullptr : calls::try_allocate(request, caller);
    return block != nullptr ? std::optional(address_of(block)) : std::nullopt;
  }
  if (call.does == Does::kRoundUp) {
    // A block of ours has no room beyond what was asked for.
    const bool is_plain = request.size - 1 < UINT32_MAX;
    return is_plain ? std::optional(request.size) : std::nullopt;
  }
  if (call.does == Does::kRelease) {
    const bool released = calls::try_release(pointer, {wire::Entry::kUnknown}, caller);
    return released ? std::optional<uintptr_t>(0) : std::nullopt;
  }
  const auto size = tracking::size_of(values.pointer);
  if (!size || call.does == Does::kMeasure) return size;
  if (call.does == Does::kExpand) return request.size > *size ? 0 : values.pointer;
  request.entry = wire::Entry::kRealloc;
  void* block = calls::resize(pointer, request, caller);
  if (block == nullptr && call.does == Does::kResizeOrRelease) {
    calls::release(pointer, {wire::Entry::kUnknown}, caller);
  }
  return address_of(block);
}

uintptr_t replace_call(const Hook& hook, const Arguments& arguments, const arch::Frame& caller) {
  const auto& call = *static_cast<const AllocatorCall*>(hook.detail);
  // The allocator calls its own functions too.
  if (!tls.in_program_allocator && !program_allocator::has_code_at(caller.pc)) {
    if (const auto result = do_ourselves(call, values_of(call, arguments), caller)) return *result;
  }
  return hook.call_original(arguments);
}

}  // namespace

void hook_allocator_behind_malloc(Library& library) {
  if (program_allocator::is_glibc() || &library.map() != program_allocator::implementer()) return;
  for (const AllocatorCalls calls : {kJemallocCalls, kTcmallocCalls, kMimallocCalls, kTbbCalls}) {
    for (const AllocatorCall& call : calls) library.hook(call.name, {replace_call, &call});
  }
  if (!library.defines("mi_heap_new")) return;
  elf::for_each_object([&](const link_map& map) {
    if (&map == &library.map()) return;
    elf::Object(map).for_each_binding([](const char* name, uintptr_t& /*slot*/) {
      if (std::string_view(name).starts_with("mi_heap_")) note_untracked_blocks();
    });
  });
}

}  // namespace heapledger::hooks
