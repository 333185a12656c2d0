#include "interposer/faults/places.h"

#include "interposer/blocks/records.h"
#include "interposer/faults/examination.h"
#include "interposer/faults/freed_blocks.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/threads/sites.h"
#include "interposer/threads/thread.h"

namespace heapledger {
namespace {

using wire::Place;

std::optional<Located> block_starting_at(uintptr_t user) {
  if (user == 0) return std::nullopt;
  if (const auto record = records::find(user)) {
    return Located{record->is_freed ? Place::kFreedBlock : Place::kInsideBlock, record->block,
                   record->freed_stack};
  }
  const auto examined = examine(user);
  if (!examined) return std::nullopt;
  return Located{examined->is_freed ? Place::kFreedBlock : Place::kInsideBlock, examined->block, 0};
}

std::optional<Located> near_a_block(uintptr_t address, size_t reach) {
  const Locked locked(wiped_at_fork().damage_lock);
  if (!locked) return std::nullopt;
  auto below = block_starting_at(shadow::last_in({0, address + 1}, shadow::Among::kOccupied));
  const uintptr_t end = below ? below->block.user + below->block.size : 0;
  if (below && (address < end || address == below->block.user)) {
    if (below->place == Place::kFreedBlock && below->freed_stack == 0) {
      below->freed_stack = freed_blocks::freed_stack_of(below->block.user);
    }
    return below;
  }
  const size_t past = below && below->place == Place::kInsideBlock ? address - end : SIZE_MAX;
  auto above = block_starting_at(
      shadow::first_in({address, address + std::min(reach, past) + 1}, shadow::Among::kLive));
  if (above) return Located{Place::kBeforeBlock, above->block, 0};
  if (past < reach) return Located{Place::kPastBlock, below->block, 0};
  return std::nullopt;
}

}  // namespace

Located locate(uintptr_t address, size_t reach) {
  constexpr uintptr_t kLowestMappable = 65536;
  if (address < kLowestMappable) return {Place::kNull, {}, 0};
  if (const auto near = near_a_block(address, reach)) return *near;
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    if (!thread->is_ending && thread->facts.stack.contains(address)) return {Place::kStack, {}, 0};
  }
  const Locked locked(wiped_at_fork().tables_lock);
  if (locked && modules::containing(address) != 0) return {Place::kModule, {}, 0};
  return {};
}

// A search costs up to the distance to the next block below, so it is kept short.
Block live_block_holding(uintptr_t address) {
  constexpr uintptr_t kLargestSearch = uintptr_t{1} << 30;
  const uintptr_t user = shadow::last_in({address - std::min(address, kLargestSearch), address + 1},
                                         shadow::Among::kLive);
  if (user == 0) return {};
  uint64_t header = 0;
  std::optional<Block> block;
  if (shadow::state(user) == shadow::State::kRecorded) {
    if (const auto record = records::find(user)) block = record->block;
  } else if (safe_load(user - block::kHeaderBytes, header)) {
    block = block::claimed_by(user, header);
  }
  return block && address <= block->user + block->size ? *block : Block();
}

void describe_place(wire::Finding& facts, uintptr_t address, const Located& located) {
  facts.address = address;
  facts.place = located.place;
  facts.has_block = located.block.tag.site() != 0;
  facts.freed_stack = located.freed_stack;
  if (!facts.has_block) return;
  facts.size = located.block.size;
  facts.offset = static_cast<int64_t>(address - located.block.user);
  facts.allocated = sites::get(located.block.tag.site());
}

}  // namespace heapledger
