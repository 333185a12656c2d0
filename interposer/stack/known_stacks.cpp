#include "interposer/stack/known_stacks.h"

#include <algorithm>
#include <utility>

#include "interposer/platform/arena.h"
#include "interposer/stack/steps.h"

namespace heapledger {

void KnownStacks::forget() {
  if (run_count_ != 0) std::fill_n(runs_, kTableSize, 0);
  run_count_ = last_record_ = 0;
  readable_ = {};
}

// Returns the end of what it wrote, or null for a stack with a frame that needs a tabled rule.
KnownStacks::Record* KnownStacks::write_checks(arch::Frame frame, size_t max_frames, size_t skipped,
                                               Record* next) {
  const auto add = [&](const uintptr_t* slot) {
    if (skipped == 0) {
      next++->check = {slot, *slot};
    } else {
      --skipped;
    }
  };
  // In most code the register holds anything at all, so it is checked only once a step uses it.
  const uintptr_t* unchecked_fp = &frame_pointer_;
  for (size_t frames = 1; frames < max_frames && frame.pc != 0; ++frames) {
    const Step step = steps::at(arch::code_address(frame.pc) - 1);
    if (step && step.kind() == Step::Kind::kOutermost) break;
    if (!step || !step.is_simple()) return nullptr;
    const bool uses_fp = step.kind() == Step::Kind::kFromFp;
    if (uses_fp && unchecked_fp != nullptr) add(std::exchange(unchecked_fp, nullptr));
    const uintptr_t caller_sp = (uses_fp ? frame.fp : frame.sp) + step.frame_bytes();
    const uintptr_t return_slot = caller_sp - step.return_distance();
    if (caller_sp <= frame.sp || !readable_.covers_word(return_slot)) return nullptr;
    if (step.frame_pointer_distance() != 0) {
      const uintptr_t slot = caller_sp - step.frame_pointer_distance();
      if (!readable_.covers_word(slot)) return nullptr;
      unchecked_fp = pointer_to<const uintptr_t>(slot);
      frame.fp = *unchecked_fp;
    }
    add(pointer_to<const uintptr_t>(return_slot));
    frame.pc = *pointer_to<const uintptr_t>(return_slot);
    frame.sp = caller_sp;
  }
  return next;
}

void KnownStacks::store(const arch::Frame& innermost, uint8_t kind, uint64_t answer,
                        size_t max_frames) {
  if (run_count_ == kMostRuns || last_record_ + 2 * max_frames + 2 >= kMostRecords) {
    // Too many stacks compete. Taking fewer of them favours those that come most often.
    constexpr uint32_t kLongestPeriod = 1023;
    period_ = std::min(2 * period_ + 1, kLongestPeriod);
    forget();
  }
  offers_to_skip_ = period_;
  if (records_ == nullptr) records_ = arena::allocate_array<Record>(kMostRecords);
  if (runs_ == no_runs.data()) {
    auto* runs = arena::allocate_array<uint16_t>(kTableSize);
    if (runs == nullptr) return;
    runs_ = runs;
  }
  if (records_ == nullptr || answer == 0) return;

  Fork fork = root(innermost, kind);
  size_t checks_made = 0;
  while (const Check* first = run_after(fork)) {
    const Check* failed = first_failing(first);
    if (failed->slot == &kEnd) return;
    checks_made += static_cast<size_t>(failed - first) + 1;
    fork = {address_of(failed), *failed->slot};
  }
  Record* run = records_ + last_record_ + 1;
  Record* last = write_checks(innermost, max_frames, checks_made, run + 1);
  if (last == nullptr) return;
  run->fork = fork;
  last->check = {&kEnd, answer};
  size_t index = home_of(fork);
  while (runs_[index] != 0) index = (index + 1) % kTableSize;
  runs_[index] = static_cast<uint16_t>(run - records_);
  last_record_ = static_cast<size_t>(last - records_);
  ++run_count_;
}

}  // namespace heapledger
