#include "interposer/scan/roots.h"

#include <algorithm>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/driver_blocks.h"
#include "interposer/blocks/mappings.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/small_blocks.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/environment.h"
#include "interposer/process/notes.h"
#include "interposer/process/thread_layout.h"
#include "interposer/python/interpreter.h"
#include "interposer/scan/inner_fibers.h"
#include "interposer/scan/root_kinds.h"
#include "interposer/scan/thread_locals.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/threads/sites.h"
#include "interposer/threads/thread.h"

namespace heapledger {
namespace {

using Region = AddressSpace::Region;
using Kind = Region::Kind;
using mappings::Owner;
using wire::HolderKind;

void note_unknown_heap() {
  notes::add(
      wire::NoteKind::kOther,
      "The leak scan did not recognise a heap of glibc's, and took its free memory for roots. "
      "Some of what it calls reachable may be lost.");
}

bool is_the_loaders(uintptr_t user) {
  const auto block = BlockIndex::describe(user);
  const uint32_t module =
      block ? stack_tree::innermost_module(sites::get(block->tag.site()).stack) : 0;
  return module != 0 && modules::get(module).extent.contains(_r_debug.r_brk);
}

bool is_allocator_heap(const Region& region) {
  return region.looks_like_glibc_heap() && shadow::first_in(region.range, shadow::Among::kAll) != 0;
}

class RootFinder {
 public:
  RootFinder(const AddressSpace& space, const BlockIndex& blocks, const ThreadState& self)
      : space_(space), blocks_(blocks), self_(self) {}

  bool prepare() {
    for (const Range& block : blocks_.large_blocks()) excluded_.push_back(block);
    exclude_dead_stacks();
    if (self_.control_block != 0) exclude_returned_python_frames();
    const bool knows_allocators = exclude_allocators();
    for (uint32_t number = 1; number <= modules::count(); ++number) {
      const modules::Module& module = modules::get(number);
      if (module.record.role == wire::ModuleRole::kInterposer) excluded_.push_back(module.extent);
    }
    const bool knows_devices = exclude_device_memory();
    // Growing the list maps more of the arena, but nothing mapped now is among the regions.
    arena::for_each_mapping([&](Range range) { excluded_.push_back(range); });
    std::ranges::sort(excluded_, {}, &Range::begin);
    return knows_allocators && knows_devices && !excluded_.failed() && !included_.failed();
  }

  void add_all_to(RootKinds& roots) const {
    const ThreadLocals thread_locals;
    add_places(thread_locals, roots);
    const auto add = [&](Range words) { roots.add_words(words); };
    const auto add_stack = [&](Range words) { roots.add_root({words, HolderKind::kStack}); };
    space_.for_each_part_outside(excluded_, [&](const Region& region, Range part) {
      if (may_hold_pointers(region)) visit_between_blocks(part, add);
    });
    for (const Range& range : included_) visit_between_blocks(range, add);
    inner_fibers::for_each_suspended(add_stack);
    for_each_thread([&](const ThreadState& thread) {
      roots.add_root({{address_of(thread.registers.begin()), address_of(thread.registers.end())},
                      HolderKind::kRegister});
      roots.add_root({thread.signal_frame, HolderKind::kRegister});
      visit_borrowed_stack(thread, add_stack);
      // That of a plugin lies in a block of the loader's.
      thread_locals.for_each_of(thread.control_block, [&](const Root& storage) {
        const uintptr_t user = blocks_.block_holding(storage.words.begin);
        if (user != 0 && is_the_loaders(user) &&
            user == blocks_.block_holding(storage.words.end - 1)) {
          space_.for_each_written(storage.words, add);
        }
      });
    });
    for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
      add_stack({address_of(&thread->start_argument), address_of(&thread->start_argument + 1)});
    }
  }

 private:
  void for_each_thread(FunctionRef<void(const ThreadState&)> visit) const {
    if (self_.control_block != 0) visit(self_);
    world::for_each_stopped(visit);
  }

  void add_places(const ThreadLocals& thread_locals, RootKinds& roots) const {
    for (uint32_t number = 1; number <= modules::count(); ++number) {
      const modules::Module& module = modules::get(number);
      roots.add_place({module.extent, HolderKind::kGlobal, 0, number, module.bias});
    }
    mappings::for_each([&](const mappings::Mapping& mapping) {
      if (mapping.site != 0) roots.add_place({mapping.range, HolderKind::kMapping, mapping.site});
    });
    driver_blocks::for_each([&](const driver_blocks::Block& block) {
      if (block.kind == driver_blocks::Kind::kMemory && !block.is_orphan &&
          block.location.memory == driver_blocks::Location::Memory::kPinned)
        roots.add_place({block.bytes(), HolderKind::kMapping, block.site});
    });
    for_each_thread([&](const ThreadState& thread) {
      roots.add_place({thread.stack, HolderKind::kStack});
      thread_locals.for_each_of(thread.control_block,
                                [&](const Root& storage) { roots.add_place(storage); });
    });
  }

  void exclude_dead_stacks() {
    ScratchBuffer<uintptr_t> running;
    bool first_stack_is_used = false;
    for_each_thread([&](const ThreadState& thread) {
      running.push_back(thread.control_block);
      if (thread.stack.contains(thread.lowest_live_address - 1)) {
        excluded_.push_back({thread.stack.begin, thread.lowest_live_address});
      }
      first_stack_is_used |=
          thread.stack.size() == 0 || thread.stack.end == environment::first_stack_top();
    });
    if (running.failed()) return;
    std::ranges::sort(running);
    threads::for_each_stack([&](Range stack) {
      if (std::ranges::binary_search(running, stack.end)) return;
      const Range descriptor =
          thread_layout::for_each_dead_part(stack, [&](Range dead) { excluded_.push_back(dead); });
      if (!threads::result_is_awaited(stack.end)) exclude_result_in(descriptor);
    });
    const Region* first_stack = space_.region_at(environment::first_stack_top());
    if (!first_stack_is_used && first_stack != nullptr) {
      excluded_.push_back({first_stack->range.begin, environment::first_stack_top()});
    }
  }

  void exclude_returned_python_frames() {
    const uint16_t offset = python::interpreter.layout.free_frames;
    if (python::interpreter.stage < python::Stage::kRunning || offset == 0) return;
    const uintptr_t state = python::interpreter.this_thread_state();
    if (state == 0 || !is_readable(state + offset + 8)) return;
    const Range unused = {block::load(state + offset), block::load(state + offset + 8)};
    const auto chunk = mappings::at(unused.begin);
    if (chunk && chunk->range.end == unused.end) excluded_.push_back(unused);
  }

  void exclude_result_in(Range descriptor) {
    for (uintptr_t at = descriptor.begin; at < descriptor.end; at += sizeof at) {
      const uintptr_t user = blocks_.block_holding(block::load(at));
      if (user != 0 && !is_the_loaders(user)) excluded_.push_back({at, at + sizeof at});
    }
  }

  // Reading managed memory would move it to the host, or fault.
  bool exclude_device_memory() {
    return driver_blocks::for_each([&](const driver_blocks::Block& block) {
      const bool has_addresses =
          block.kind == driver_blocks::Kind::kMemory || block.kind == driver_blocks::Kind::kMapping;
      if (has_addresses && !block.is_orphan &&
          block.location.memory != driver_blocks::Location::Memory::kPinned)
        excluded_.push_back(block.bytes());
    });
  }

  bool exclude_allocators() {
    for (const Region& region : space_.regions()) {
      if (may_exclude_ && is_allocator_heap(region)) excluded_.push_back(region.range);
    }
    const bool knows_all_objects = heaps::is_complete_within_mappings(python::interpreter.heap);
    return mappings::for_each([&](const mappings::Mapping& mapping) {
      if (mapping.owner == Owner::kProgram && knows_all_objects &&
          small_blocks::has_held_any(mapping.range)) {
        excluded_.push_back(mapping.range);
      } else if (mapping.owner == Owner::kProgram) {
        const Region* region = space_.region_at(mapping.range.begin);
        if (region != nullptr && is_allocator_heap(*region)) included_.push_back(mapping.range);
      } else if (may_exclude_ || mapping.owner == Owner::kMimalloc) {
        excluded_.push_back(mapping.range);
      }
    });
  }

  void visit_between_blocks(Range range, FunctionRef<void(Range)> visit) const {
    uintptr_t at = range.begin;
    shadow::for_each_in(range, shadow::Among::kLive, [&](uintptr_t user) {
      const auto block = BlockIndex::describe(user);
      if (!block) return;
      // A block that glibc maps on its own starts a page.
      if (may_exclude_ && program_allocator::is_glibc() && block->raw % page_size() > 64)
        note_unknown_heap();
      if (at < user) space_.for_each_written({at, user}, visit);
      at = user + block->size;
    });
    if (at < range.end) space_.for_each_written({at, range.end}, visit);
  }

  // It may be running in a handler on our signal stack, or on a fiber's stack inside a block.
  void visit_borrowed_stack(const ThreadState& thread, FunctionRef<void(Range)> visit) const {
    const uintptr_t sp = thread.registers[arch::kStackPointer];
    uintptr_t top = thread.signal_stack.contains(sp) ? thread.signal_stack.end : 0;
    if (const uintptr_t user = blocks_.block_holding(sp)) {
      if (const auto block = BlockIndex::describe(user)) top = user + block->size;
    }
    if (top != 0) space_.for_each_written({thread.lowest_live_address, top}, visit);
  }

  const AddressSpace& space_;
  const BlockIndex& blocks_;
  const ThreadState& self_;
  // Blocks that we do not track cannot be told from free memory, so then all of it is a root.
  const bool may_exclude_ = heaps::is_complete(wire::kMallocHeap);
  ScratchBuffer<Range> excluded_;
  ScratchBuffer<Range> included_;  // The program's own, inside an excluded region.
};

}  // namespace

bool may_hold_pointers(const Region& region) {
  return region.readable && region.kind != Kind::kSpecial &&
         (region.writable || region.was_sealed || region.may_have_been_written ||
          region.kind == Kind::kAnonymous);
}

bool for_each_root(const AddressSpace& space, const BlockIndex& blocks, const ThreadState& self,
                   FunctionRef<void(const Root&)> visit) {
  RootFinder finder(space, blocks, self);
  if (!finder.prepare()) return false;
  RootKinds roots;
  finder.add_all_to(roots);
  return roots.for_each_in_order(visit);
}

}  // namespace heapledger
