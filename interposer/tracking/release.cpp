#include "interposer/tracking/release.h"

#include "interposer/accounts/sampling.h"
#include "interposer/blocks/guarded_blocks.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/records.h"
#include "interposer/blocks/unsampled.h"
#include "interposer/faults/damage.h"
#include "interposer/faults/freed_blocks.h"
#include "interposer/faults/guard_pages.h"
#include "interposer/threads/borrowing.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/allocate.h"
#include "interposer/tracking/unload.h"

namespace heapledger::tracking {
namespace {

using Kind = Inspected::Kind;
using shadow::State;

void hand_on(const Block& block, shadow::Cell& cell, uint32_t freed_stack) {
  mark_released(block, cell);
  if (block.size > kLargestForMimalloc) freed_blocks::remember_large({block, freed_stack});
  give_to_allocator(block);
}

bool canaries_are_intact(const std::optional<Block>& block) {
  return block && block::rear_is_intact(block->user + block->size, block->size,
                                        block::front_canary(block::load(block->user - 8)));
}

[[gnu::noinline]] void evict_carefully(const Quarantine::Entry& entry) {
  const std::optional<Block> block = block::read_header(entry.user);
  if (!canaries_are_intact(block) ||
      !poison::is_intact(entry.user, entry.poisoned_bytes, entry.user)) {
    damage::investigate_freed(entry, {wire::Noticed::kLeavingQuarantine, 0}, [] { return true; });
  } else if (shadow::is_quarantined(shadow::state(entry.user))) {
    hand_on(*block, *shadow::cell(entry.user), entry.freed_stack);
  }
}

[[gnu::always_inline]] inline void evict_oldest(Thread& thread) {
  const Quarantine::Entry& entry = thread.quarantine.pop();
  const uintptr_t user = entry.user;
  shadow::Cell& cell = *shadow::cell(user);
  const uint64_t header = block::load(user - block::kHeaderBytes);
  Block block = block::claimed_by(user, header);
  if (is_intact(block, header) && block.size < kLargeBytes &&
      poison::is_intact(user, entry.poisoned_bytes, user) &&
      shadow::holds(cell, State::kQuarantined, user)) [[likely]] {
    // Not to the spare blocks: they would come back scattered, and mimalloc regroups them by page.
    mark_released(block, cell);
    give_to_allocator(block);
  } else {
    evict_carefully(Quarantine::Entry(entry));
  }
}

void evict_excess(Thread& thread) {
  while (thread.quarantine.is_over_limit()) evict_oldest(thread);
}

// A thread that has stopped freeing would keep the share that it had when there were fewer.
[[gnu::noinline]] void take_share(Thread& thread) {
  if (thread.quarantine.take_share())
    borrowing::for_each_other(thread, [](Thread& other) { evict_excess(other); });
}

// `front` is what the block takes before the user's bytes. False if it is not held after all.
[[gnu::always_inline]] inline bool hold(Thread& thread, uintptr_t user, size_t size, size_t front,
                                        shadow::Cell& cell, uint32_t stack) {
  const uint64_t weight = front + size + 16 + sizeof(Quarantine::Entry);
  if (weight > std::min<uint64_t>(options().quarantine_bytes / 2, UINT32_MAX) ||
      !thread.quarantine.make_room()) [[unlikely]] {
    return false;
  }
  shadow::set(cell, State::kQuarantined, user);
  const uint32_t poisoned = thread.quarantine.bytes_to_poison(size);
  poison::fill(user, poisoned);
  thread.quarantine.push(user, stack, poisoned, static_cast<uint32_t>(weight));
  if (thread.quarantine.needs_share()) [[unlikely]] {
    take_share(thread);
  }
  while (thread.quarantine.is_over_limit()) evict_oldest(thread);
  return true;
}

void quarantine(Thread& thread, const Block& block, shadow::Cell& cell, const arch::Frame& caller) {
  const uint32_t stack = sites::stack_at(thread, caller);
  if (!hold(thread, block.user, block.size, block.user - block.raw, cell, stack)) {
    hand_on(block, cell, stack);
  }
}

void make_writable(const Block& block) {
  const uintptr_t first = align_up(block.user, page_size());
  const uintptr_t rear_end = block.user + block::padded(block.size);
  // The last page may hold other blocks, so it is left alone unless it is in our way.
  const uintptr_t end = is_readable(rear_end - 1) ? align_down(rear_end, page_size())
                                                  : align_up(rear_end, page_size());
  if (first < end) kernel(SYS_mprotect, first, end - first, PROT_READ | PROT_WRITE);
}

// Whoever finds a block kClaimed reads its header, which one with a record does not have.
State claimed_state(Kind kind) { return kind == Kind::kIntact ? State::kClaimed : State::kRetired; }

// Lets a loop run once at no cost, and then for a second.
class Patience {
 public:
  bool lasts() {
    constexpr int kQuickRounds = 100;
    if (++rounds_ > kQuickRounds) sleep_us(kMillisecond);
    return rounds_ < kQuickRounds + 1000;
  }

 private:
  int rounds_ = 0;
};

[[gnu::always_inline]] inline Inspected check_live_block(uintptr_t pointer, State state,
                                                         findings::Occasion occasion, auto stack) {
  const auto header = state == State::kRecorded ? std::nullopt : block::read_header(pointer);
  if (header && header->size >= page_size() && blocks_may_be_protected) make_writable(*header);
  if (canaries_are_intact(header)) return {Kind::kIntact, *header};
  occasion.stack = stack();
  damage::investigate(pointer, occasion);
  guard_pages::check(pointer, occasion);
  const auto record = records::find(pointer);
  return record ? Inspected{Kind::kRecorded, record->block} : Inspected{};
}

}  // namespace

bool quarantine_ordinary(Thread& thread, uintptr_t user, size_t size, size_t front,
                         shadow::Cell& cell, const arch::Frame& caller) {
  return hold(thread, user, size, front, cell, sites::stack_at(thread, caller));
}

void empty_quarantine(Thread& thread) {
  while (thread.quarantine.held_bytes() != 0) evict_oldest(thread);
}

void limit_quarantines(Thread& own, uint64_t bytes) {
  Quarantine::set_limit(bytes);
  evict_excess(own);
  borrowing::for_each_other(own, [](Thread& other) { evict_excess(other); });
}

Inspected inspect(Thread& thread, uintptr_t pointer, Release how, const arch::Frame& caller) {
  const auto stack = [&] { return sites::stack_at(thread, caller); };
  const uintptr_t place = records::place_in_shadow(pointer);
  // Another thread may be freeing it too. Once that is done, this is a double free.
  for (Patience patience; patience.lasts();) {
    const State state = shadow::state(place);
    if (!shadow::is_live(state)) {
      const bool is_invalid =
          !unsampled::may_be(pointer) && bad_release::report_if_invalid(pointer, how, stack);
      return {is_invalid ? Kind::kInvalid : Kind::kUntracked, {}};
    }
    if (state == State::kClaimed) continue;
    if (state == State::kLoaderRecord) forget_module(pointer_to<const link_map>(pointer));
    const Inspected result = check_live_block(pointer, state, {how.noticed(), 0}, stack);
    if (result.kind == Kind::kInvalid && shadow::state(place) == state) break;
    const State expected = result.kind == Kind::kRecorded ? State::kRecorded : state;
    if (result.kind == Kind::kInvalid ||
        !shadow::change(place, expected, claimed_state(result.kind)))
      continue;
    if (!how.matches(result.block)) bad_release::report_mismatch(result.block, how, stack());
    return result;
  }
  return {};
}

void keep(const Inspected& inspected) {
  shadow::change(records::start_of(inspected.block.user), claimed_state(inspected.kind),
                 inspected.kind == Kind::kIntact ? State::kLive : State::kRecorded);
}

void dispose(Thread& thread, const Inspected& inspected, const arch::Frame& caller) {
  const uintptr_t user = inspected.block.user;
  shadow::Cell& cell = *shadow::cell(user);
  if (inspected.kind == Kind::kIntact) {
    if (quarantines()) {
      quarantine(thread, inspected.block, cell, caller);
    } else {
      hand_on(inspected.block, cell, 0);
    }
    return;
  }
  auto record = records::find(user);
  if (!record) return;
  record->freed_stack = sites::stack_at(thread, caller);
  if (record->pages.size() != 0) {
    guarded_blocks::release(user, record->freed_stack);
    return;
  }
  record->is_freed = true;
  records::put(*record);
  shadow::set(cell, State::kRetired, user);
}

bool release_slowly(Thread& thread, uintptr_t pointer, Release how, const arch::Frame& caller) {
  const Inspected inspected = inspect(thread, pointer, how, caller);
  if (inspected.kind == Kind::kIntact || inspected.kind == Kind::kRecorded) {
    count_any_release(thread, inspected.block);
    dispose(thread, inspected, caller);
  }
  return inspected.kind != Kind::kUntracked;
}

std::optional<size_t> size_of(uintptr_t pointer) {
  const State state = shadow::state(records::place_in_shadow(pointer));
  if (!shadow::is_live(state)) return std::nullopt;
  if (state != State::kRecorded) {
    if (const auto block = block::read_header(pointer)) return block->size;
    damage::investigate(pointer, {});
  }
  const auto record = records::find(pointer);
  return record ? record->block.size : 0;
}

bool release_unchecked(uintptr_t pointer) {
  const State state = shadow::state(records::place_in_shadow(pointer));
  if (!shadow::is_live(state)) return false;
  const auto block = state == State::kRecorded ? std::nullopt : block::read_header(pointer);
  // mimalloc may be what was interrupted, so its blocks are given up instead.
  const bool hand_back = block && block->tag.source() == Source::kProgram;
  shadow::set(*shadow::cell(pointer), hand_back ? State::kNone : State::kRetired, pointer);
  if (hand_back) give_to_allocator(*block);
  return true;
}

}  // namespace heapledger::tracking
