#include "interposer/hooks/cuda/blocks.h"

#include <atomic>

#include "interposer/accounts/heaps.h"
#include "interposer/faults/driver_misuse.h"
#include "interposer/faults/shortages.h"
#include "interposer/hooks/cuda/queries.h"
#include "interposer/hooks/cuda/torch.h"
#include "interposer/lifecycle/driver_exit.h"
#include "interposer/lifecycle/ended_contexts.h"
#include "interposer/process/attachment.h"
#include "interposer/process/events.h"

namespace heapledger::cuda {
namespace {

using driver_blocks::Kind;

constinit std::atomic<bool> may_have_graph_memory = false;

uint32_t heap_for(const DriverBlock& block) {
  return block.kind == Kind::kStream || block.kind == Kind::kEvent ? heap_of_handles()
                                                                   : heap_at(block.location);
}

bool is_function_for(const DriverBlock& block, Takes takes) {
  const bool is_pinned = block.location.memory == driver_blocks::Location::Memory::kPinned;
  // A pool's blocks have no context, and are freed alike wherever they lie.
  return takes == Takes::kAll || (takes == Takes::kPinned) == (is_pinned && block.context != 0);
}

}  // namespace

void watch_allocation(Call& call, FunctionRef<std::optional<DriverBlock>(bool)> describe) {
  const Status status = call.run();
  if (status != Status::kSuccess && status != Status::kOutOfMemory) return;
  std::optional<DriverBlock> block = describe(status == Status::kSuccess);
  if (!block) return;
  block->heap = heap_for(*block);
  if (status == Status::kOutOfMemory) {
    return record([&](Thread& thread) {
      ended_contexts::settle(thread.counters);
      if (block->size != 0 && block->heap != 0) {
        shortages::add({call.stack(thread), wire::Entry::kDriver, thread.origin, block->heap},
                       block->size);
      }
    });
  }
  block->key = block->kind == Kind::kRegistered ? call[0] : call.target(0);
  driver_exit::prepare();
  record([&](Thread& thread) {
    ended_contexts::settle(thread.counters);
    block->site = call.site(thread, block->heap);
    if (!driver_blocks::add(thread.counters, *block) || block->site == 0) note_missed_call();
    events::time_passed();
  });
  torch::add_if_its_own(*block);
}

void watch_release(Call& call, Kind kind, Takes takes) {
  const uintptr_t key = call[0];
  std::optional<DriverBlock> block;
  record([&](Thread& /*thread*/) { block = driver_blocks::start_release(kind, key); });
  const bool is_checked = driver_blocks::has_usable_bytes(kind) && key != 0 &&
                          !has_missed_calls() && !driver_blocks::has_forgotten_any();
  // A block that we do not know may be imported, or a graph's.
  const bool is_nobodys =
      is_checked && !block && !may_have_graph_memory && !queries::has_block_at(key);
  if (attachment::is_late() && !block && kind == Kind::kMemory && key != 0) {
    const auto memory = takes == Takes::kPinned ? driver_blocks::Location::Memory::kPinned
                                                : driver_blocks::Location::Memory::kDevice;
    heaps::count_older_as_freed(heap_at({memory, queries::current_device()}),
                                queries::size_of_block_at(key));
  }
  const Status status = call.run();
  // If no free can succeed any more, the program has done what it could.
  const bool is_gone =
      block && (status == Status::kSuccess || is_beyond_use(status) || block->is_orphan);
  const bool is_suspect =
      (is_checked && status == Status::kInvalidValue) || (is_nobodys && status == Status::kSuccess);
  if (is_gone) torch::remove_if_its_own(*block);
  record([&](Thread& thread) {
    const uint32_t stack = is_checked && (is_gone || is_suspect) ? call.stack(thread) : 0;
    if (is_gone) {
      driver_blocks::finish_release(thread.counters, *block, stack);
    } else if (block) {
      driver_blocks::cancel_release(*block);
    }
    if (!is_suspect) return;
    // Another thread may have freed it meanwhile. Otherwise it is the stream that was refused.
    const auto now = block ? driver_blocks::find(kind, key) : std::nullopt;
    if (!now) {
      driver_misuse::report_release(kind, key, status != Status::kSuccess, stack);
    } else if (!is_function_for(*now, takes)) {
      driver_misuse::report_mismatch(*now, stack);
    }
  });
}

void remember(const DriverBlock& block) {
  record([&](Thread& thread) {
    if (!driver_blocks::add(thread.counters, block)) note_missed_call();
  });
}

std::optional<DriverBlock> recall(Kind kind, uintptr_t key) {
  std::optional<DriverBlock> known;
  record([&](Thread& /*thread*/) { known = driver_blocks::find(kind, key); });
  return known;
}

void note_graph_memory() { may_have_graph_memory = true; }

}  // namespace heapledger::cuda
