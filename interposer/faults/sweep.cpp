#include "interposer/faults/sweep.h"

#include <sys/wait.h>

#include <array>
#include <utility>

#include "interposer/blocks/shadow.h"
#include "interposer/faults/damage.h"
#include "interposer/faults/guard_pages.h"
#include "interposer/platform/file.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/threads/thread.h"

namespace heapledger::sweep {
namespace {

using findings::Occasion;
using shadow::Among;

// Blocks may be freed and unmapped at any moment, so they are checked in a copy, many at a time.
// A block that looks damaged there may only have been changing; it then gets a careful look.
class Window {
 public:
  // The address of the copy of these bytes, or 0 if they cannot be read. Reads on to `wanted_end`.
  uintptr_t view(Range bytes, uintptr_t wanted_end) {
    if (bytes.begin < held_.begin || bytes.end > held_.end) {
      const size_t length = std::min(std::max(wanted_end, bytes.end) - bytes.begin, kBytes);
      held_ = {bytes.begin, bytes.begin + safe_copy(copy_.data(), bytes.begin, length)};
      cost_ += kCostOfCall + held_.size();
      if (bytes.end > held_.end) return 0;
    }
    return address_of(copy_.data()) + (bytes.begin - held_.begin);
  }

  [[nodiscard]] bool holds(Range bytes) const {
    return bytes.begin >= held_.begin && bytes.end <= held_.end;
  }
  void clear() { held_ = {}; }
  void charge(size_t cost) { cost_ += cost; }
  // In bytes copied, or their equivalent in time.
  size_t take_cost() { return std::exchange(cost_, 0); }

  static constexpr size_t kBytes = size_t{64} << 10;
  static constexpr size_t kCostOfCall = 4096;

 private:
  alignas(16) std::array<uint8_t, kBytes> copy_{};
  Range held_;
  size_t cost_ = 0;
};

constinit Window window HEAPLEDGER_GUARDED_BY(damage_lock);

// Copying what lies between blocks is cheaper than a call for each, unless they are far apart.
uintptr_t worth_reading_from(uintptr_t address) {
  const uintptr_t last = shadow::last_in({address, address + Window::kBytes}, Among::kOccupied);
  const bool is_dense = shadow::first_in({address + 64, address + 8192}, Among::kOccupied) != 0;
  return (is_dense ? last : address) + 256;
}

HEAPLEDGER_REQUIRES(damage_lock) uintptr_t view(Range bytes) {
  return window.view(bytes, window.holds(bytes) ? 0 : worth_reading_from(bytes.begin));
}

HEAPLEDGER_REQUIRES(damage_lock) std::optional<Block> if_it_looks_intact(uintptr_t user) {
  const uintptr_t header = view({user - block::kExtendedHeaderBytes, user});
  if (header == 0) return std::nullopt;
  const auto block = block::read_header(user, header + block::kExtendedHeaderBytes);
  if (!block) return std::nullopt;
  const uintptr_t rear = view({user + block->size, user + block::padded(block->size)});
  if (rear == 0 || !block::rear_is_intact(rear, block->size, block::seal(*block))) {
    return std::nullopt;
  }
  return block;
}

// Returns where to go on, or 0 at the end.
uintptr_t check_blocks(uintptr_t from, size_t budget, Occasion occasion,
                       uintptr_t end = shadow::kAddressLimit) {
  const Locked locked(wiped_at_fork().damage_lock);
  if (!locked) return 0;
  window.clear();
  for (size_t spent = 0; spent < budget; spent += window.take_cost()) {
    const uintptr_t user = shadow::first_in({from, end}, Among::kLive);
    if (user == 0) return 0;
    if (shadow::state(user) == shadow::State::kRecorded) {
      guard_pages::check(user, occasion);
      window.charge(4 * Window::kCostOfCall);
    } else if (!if_it_looks_intact(user)) {
      damage::investigate(user, occasion);
    }
    window.charge(64);
    from = user + 1;
  }
  return from;
}

// Blocks that were freed together often lie together.
HEAPLEDGER_REQUIRES(damage_lock) bool poison_looks_intact(const Quarantine::Entry& entry) {
  constexpr size_t kNearby = 4096;
  const uintptr_t end = entry.user + block::padded(entry.poisoned_bytes);
  const Range bytes = {entry.user - block::kExtendedHeaderBytes, end};
  if (!window.holds(bytes)) window.view({align_down(bytes.begin, kNearby), end}, end + kNearby);
  if (!window.holds(bytes)) return false;
  const uintptr_t copy = window.view(bytes, 0) + block::kExtendedHeaderBytes;
  const auto block = block::read_header(entry.user, copy);
  return block && block->size == entry.poisoned_bytes &&
         block::rear_is_intact(copy + block->size, block->size, block::seal(*block)) &&
         poison::is_intact(entry.user, entry.poisoned_bytes, copy);
}

// Of all quarantines at once, in order of address, which takes far fewer copies.
bool small_freed_blocks_look_intact() {
  const Locked locked(wiped_at_fork().damage_lock);
  window.clear();
  bool all_do = static_cast<bool>(locked);
  shadow::for_each_in({1, shadow::kAddressLimit}, Among::kOccupied, [&](uintptr_t user) {
    wiped_at_fork().damage_lock.assume_held();
    if (!all_do || !shadow::is_quarantined(shadow::state(user))) return;
    const auto block = if_it_looks_intact(user);
    all_do = block.has_value();
    if (!block || block->size >= Quarantine::kAlwaysPoisoned) return;
    const uintptr_t copy = view({user, user + block::padded(block->size)});
    all_do = copy != 0 && poison::is_intact(user, block->size, copy);
  });
  return all_do;
}

// Goes from older to newer, and returns the position to go on from.
uint32_t check_quarantine(const Quarantine& quarantine, uint32_t position, size_t budget,
                          Occasion occasion, size_t smallest = 0) {
  const Locked locked(wiped_at_fork().damage_lock);
  window.clear();
  const uint32_t end = quarantine.tail();
  const auto is_before_end = [&] { return static_cast<int32_t>(end - position) > 0; };
  for (size_t spent = 0; locked && spent < budget && is_before_end();
       ++position, spent += window.take_cost()) {
    const Quarantine::Entry entry = quarantine.peek(position);
    window.charge(64);
    if (entry.user == 0 || entry.poisoned_bytes < smallest || !quarantine.holds(position) ||
        poison_looks_intact(entry)) {
      continue;
    }
    damage::investigate_freed(entry, occasion, [&] { return quarantine.holds(position); });
    window.charge(4 * Window::kCostOfCall + entry.poisoned_bytes);
  }
  return position;
}

void check_quarantines(Occasion occasion, size_t smallest) {
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    check_quarantine(thread->quarantine, thread->quarantine.head(), SIZE_MAX, occasion, smallest);
  }
}

// A page that is still shared with another process has not been written since a fork.
bool is_shared_still(uint64_t page_map_entry) {
  return page_map_entry >> 63 != 0 && (page_map_entry >> 56 & 1) == 0;
}

// It may then share the pages that it has written too.
bool has_forked() {
  siginfo_t child;
  return wiped_at_fork().has_called_fork ||
         kernel(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL, nullptr) == 0;
}

struct Progress {
  uint32_t generation = 0;
  uint64_t pass_start_us = 0;
  uintptr_t address = 0;  // 0 between passes.
  const Thread* thread = nullptr;
  uint32_t position = 0;
};

constinit Progress progress;

}  // namespace

void everything(Occasion occasion) {
  const Locked locked(wiped_at_fork().damage_lock);
  if (!locked) {
    notes::add(wire::NoteKind::kBlindSpot,
               "Blocks were not checked for damage, because a thread was stuck in heapledger.");
    return;
  }
  check_blocks(1, SIZE_MAX, occasion);
  uint32_t held = 0;
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    held += thread->quarantine.tail() - thread->quarantine.head();
  }
  constexpr uint32_t kWorthSorting = 4096;
  const size_t smallest =
      held >= kWorthSorting && small_freed_blocks_look_intact() ? Quarantine::kAlwaysPoisoned : 0;
  check_quarantines(occasion, smallest);
}

void since_fork(Occasion occasion) {
  if (process.generation == 0 || has_forked()) return everything(occasion);
  const File page_map("/proc/thread-self/pagemap");
  if (!page_map) return everything(occasion);
  const size_t page = page_size();
  std::array<uint64_t, 256> entries;
  uintptr_t previous = 0;  // The last block, whose rear canary may lie in any page up to the next.
  for (uintptr_t at = shadow::first_in({1, shadow::kAddressLimit}, Among::kLive); at != 0;) {
    at = align_down(at, page);
    entries.fill(0);
    kernel(SYS_pread64, page_map.descriptor(), entries.data(), sizeof entries,
           at / page * sizeof entries[0]);
    for (const uint64_t entry : entries) {
      const uintptr_t end = at + page;
      if (!is_shared_still(entry)) {
        // A header may lie in the page before its block.
        if (previous != 0) check_blocks(previous, SIZE_MAX, occasion, previous + 1);
        check_blocks(at, SIZE_MAX, occasion, end + block::kExtendedHeaderBytes);
        previous = 0;
      }
      if (const uintptr_t last = shadow::last_in({at, end}, Among::kLive)) previous = last;
      at = end;
    }
    if (previous != 0) check_blocks(previous, SIZE_MAX, occasion, previous + 1);
    previous = 0;
    at = shadow::first_in({at, shadow::kAddressLimit}, Among::kLive);
  }
  check_quarantines(occasion, 0);
}

void continue_in_background() {
  constexpr size_t kBudget = size_t{2} << 20;  // About half a millisecond.
  constexpr uint64_t kShortestPass = 500 * kMillisecond;
  if (!safe_copy_is_race_free()) return;
  if (progress.generation != process.generation) progress = {.generation = process.generation};
  if (progress.address == 0 && elapsed_us() - progress.pass_start_us >= kShortestPass) {
    progress.pass_start_us = elapsed_us();
    progress.address = 1;
    if (progress.thread == nullptr) {
      progress.thread = threads::first();
      progress.position = progress.thread != nullptr ? progress.thread->quarantine.head() : 0;
    }
  }
  if (progress.address != 0) progress.address = check_blocks(progress.address, kBudget, {});

  // A busy quarantine checks its own blocks as they leave, so this is for the quiet ones.
  for (int visits = 0; visits < 16 && progress.thread != nullptr; ++visits) {
    const Quarantine& quarantine = progress.thread->quarantine;
    if (quarantine.holds(progress.position)) {
      progress.position = check_quarantine(quarantine, progress.position, kBudget / 4, {});
      if (quarantine.holds(progress.position)) break;
    }
    progress.thread = progress.thread->next;
    if (progress.thread != nullptr) progress.position = progress.thread->quarantine.head();
  }
}

}  // namespace heapledger::sweep
