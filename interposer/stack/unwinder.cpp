#include "interposer/stack/unwinder.h"

#include <algorithm>
#include <utility>

#include "interposer/platform/arena.h"
#include "interposer/stack/libunwind_step.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger {
namespace {

// A deep stack is unwound this far beyond the limit, so that returning a few frames does not mean
// unwinding it all again.
constexpr size_t kSpareFrames = 64;
constexpr size_t kMostChecksPerFrame = 3;
constexpr uintptr_t kLargestGuessedFrame = 16384;

constexpr size_t longest_unwind(size_t max_frames) { return max_frames + kSpareFrames; }
constexpr size_t capacity(size_t max_frames) { return 2 * longest_unwind(max_frames); }

uintptr_t load(uintptr_t address) { return *pointer_to<const uintptr_t>(address); }

uintptr_t evaluate(const FrameRule::Address& address, const arch::Frame& frame,
                   uintptr_t caller_sp = 0) {
  uintptr_t base = caller_sp;
  if (address.base == FrameRule::Base::kStackPointer) base = frame.sp;
  if (address.base == FrameRule::Base::kFramePointer) base = frame.fp;
  return base + static_cast<uintptr_t>(address.offset);
}

}  // namespace

size_t Unwinder::greatest_depth(size_t max_frames) { return capacity(max_frames); }

bool Unwinder::reserve(uint32_t max_frames) {
  max_frames_ = max_frames;
  multiplier_of_window_ = 1;
  for (uint32_t i = 0; i < max_frames; ++i) multiplier_of_window_ *= kMultiplier;
  frames_ = arena::allocate_array<Remembered>(capacity(max_frames) + 1);
  checks_ = arena::allocate_array<Check>(capacity(max_frames) * kMostChecksPerFrame);
  fresh_ = arena::allocate_array<Fresh>(longest_unwind(max_frames));
  recent_steps_ = arena::allocate_array<RecentStep>(kRecentSteps);
  if (frames_ == nullptr || checks_ == nullptr || fresh_ == nullptr || recent_steps_ == nullptr)
    return false;
  frames_end_ = frames_ + capacity(max_frames) + 1;
  last_fresh_ = fresh_ + longest_unwind(max_frames) - 1;
  forget();
  return true;
}

// It touches no memory of a thread that has never unwound.
void Unwinder::forget() {
  if (std::exchange(has_captured_, false)) std::fill_n(recent_steps_, kRecentSteps, RecentStep{});
  top_ = frames_;
  unchanged_ = 0;
  readable_ = {};
}

[[gnu::always_inline]] inline Step Unwinder::step_at(uintptr_t address) {
  RecentStep& recent = recent_steps_[(address ^ address >> 9) % kRecentSteps];
  if (recent.inverted_address != ~address) [[unlikely]] {
    recent = {~address, steps::at(address).word()};
  }
  return Step(recent.step);
}

// Wrong unwind data or an overwritten stack ends the walk, and never causes a fault.
[[gnu::always_inline]] inline bool Unwinder::step_to_caller(Step step, arch::Frame& frame) {
  const uintptr_t caller_sp =
      (step.kind() == Step::Kind::kFromSp ? frame.sp : frame.fp) + step.frame_bytes();
  const uintptr_t return_slot = caller_sp - step.return_distance();
  if (caller_sp <= frame.sp || !readable_.covers_word(return_slot)) [[unlikely]] {
    return false;
  }
  if (step.frame_pointer_distance() != 0) {
    const uintptr_t slot = caller_sp - step.frame_pointer_distance();
    if (!readable_.covers_word(slot)) [[unlikely]] {
      return false;
    }
    frame.fp = load(slot);
  }
  frame.pc = load(return_slot);
  frame.sp = caller_sp;
  return frame.pc != 0;
}

[[gnu::noinline]] bool Unwinder::step_by_table(const FrameRule& rule, arch::Frame& frame) {
  if (rule.kind == FrameRule::Kind::kNeedsAllRegisters) {
    const auto caller = caller_by_libunwind(frame);
    if (caller) frame = *caller;
    return caller && frame.pc != 0;
  }
  const auto read = [&](uintptr_t address, uintptr_t& value) {
    if (!readable_.covers_word(address)) return false;
    value = load(address);
    return true;
  };
  const bool is_guess = rule.kind == FrameRule::Kind::kGuessed;
  if (is_guess && frame.fp - frame.sp > kLargestGuessedFrame) return false;
  arch::Frame caller = {0, evaluate(rule.caller_sp, frame), frame.fp};
  if (rule.is_indirect) {
    if (!read(caller.sp, caller.sp)) return false;
    caller.sp += static_cast<uintptr_t>(rule.addend);
  }
  const auto restore = [&](const FrameRule::Address& slot, uintptr_t& value) {
    if (slot.base == FrameRule::Base::kLinkRegister) {
      value = link_.pc;
      return std::exchange(link_.sp, 0) == frame.sp;
    }
    return slot.base == FrameRule::Base::kNone || read(evaluate(slot, frame, caller.sp), value);
  };
  if (!restore(rule.return_slot, caller.pc) || !restore(rule.frame_pointer_slot, caller.fp) ||
      !restore(rule.link_slot, link_.pc)) {
    return false;
  }
  if (rule.is_signal_frame) link_.sp = caller.sp;
  if (is_guess) {
    const uintptr_t pc = arch::code_address(caller.pc);
    if (!steps::is_known(pc - 1) && !arch::follows_a_call(pc)) return false;
    caller.sp = steps::stack_pointer_after_guess(caller);
  }
  frame = caller;
  return frame.pc != 0 && frame.sp != UINTPTR_MAX;
}

// Returns `match` if the frames beyond it are as remembered, as far as they will be used.
// Otherwise returns the innermost frame that may yet match.
[[gnu::always_inline]] inline Unwinder::Remembered* Unwinder::confirm(Remembered* match,
                                                                      size_t fresh_count) {
  const auto depth = static_cast<size_t>(match - frames_) + fresh_count;
  const Remembered* outermost_used = frames_ + 1;
  if (depth >= max_frames_) [[unlikely]] {
    outermost_used = std::min(match, frames_ + 1 + (depth - max_frames_));
  } else if (!is_whole_) [[unlikely]] {
    return frames_;
  }
  const Check* const last = outermost_used->checks_end;
  const Check* check = match->checks_end;
#pragma GCC unroll 4
  while (check != last) {
    --check;
    if (*check->slot != check->value) [[unlikely]] {
      while (match->checks_end > check) --match;
      return match;
    }
  }
  return match;
}

[[gnu::noinline]] Unwinder::Remembered* Unwinder::drop_outer_frames(Remembered* top,
                                                                    size_t fresh_count) {
  const size_t kept = longest_unwind(max_frames_) - fresh_count;
  const Remembered* last_dropped = top - kept;
  const ptrdiff_t dropped_checks = last_dropped->checks_end - checks_;
  frames_[0].hash = last_dropped->hash;
  std::copy(last_dropped->checks_end, top->checks_end, checks_);
  for (size_t i = 1; i <= kept; ++i) {
    frames_[i] = last_dropped[i];
    frames_[i].checks_end -= dropped_checks;
  }
  is_whole_ = false;
  unchanged_ = 0;
  return frames_ + kept;
}

Unwinder::Remembered* Unwinder::start_anew(const Fresh& outermost, bool is_whole) {
  is_whole_ = is_whole;
  unchanged_ = 0;
  frames_[0].hash = 0;
  const uint32_t location = outermost.step.location();
  // If the walk ended here because of a bad frame pointer, another one may lead further.
  const bool needs_fp = outermost.step.kind() != Step::Kind::kOutermost;
  frames_[1] = {outermost.frame, extend(0, location), location, 0, checks_, needs_fp};
  return frames_ + 1;
}

[[gnu::noinline]] Unwinder::Check* Unwinder::add_tabled_checks(const Fresh& fresh,
                                                               const Remembered& caller,
                                                               Check* next) {
  const FrameRule& rule = fresh.step.tabled_rule();
  if (rule.kind == FrameRule::Kind::kNeedsAllRegisters ||
      rule.return_slot.base == FrameRule::Base::kLinkRegister) {
    static constexpr uintptr_t kZero = 0;
    *next++ = {&kZero, 1};  // It read registers, so this step is never trusted.
    return next;
  }
  const auto add = [&](const FrameRule::Address& address, uintptr_t value) {
    *next++ = {pointer_to<const uintptr_t>(evaluate(address, fresh.frame, caller.frame.sp)), value};
  };
  if (rule.frame_pointer_slot.base != FrameRule::Base::kNone &&
      (caller.needs_fp || rule.kind == FrameRule::Kind::kGuessed)) {
    add(rule.frame_pointer_slot, caller.frame.fp);
  }
  add(rule.return_slot, caller.frame.pc);
  if (rule.is_indirect) add(rule.caller_sp, caller.frame.sp - static_cast<uintptr_t>(rule.addend));
  return next;
}

uint64_t Unwinder::capture(const arch::Frame& innermost) {
  if (!has_captured_) [[unlikely]] {
    has_captured_ = true;
    frames_[0] = {};
    frames_[0].frame.sp = UINTPTR_MAX;
    frames_[0].checks_end = checks_;
  }
  arch::Frame frame = innermost;
  uintptr_t address = arch::code_address(frame.pc) - 1;
  Remembered* top = top_;
  Fresh* fresh = fresh_;
  for (;;) {
    while (top->frame.sp < frame.sp) --top;
    if (top->frame.sp == frame.sp && top->frame.pc == frame.pc &&
        (!top->needs_fp || top->frame.fp == frame.fp)) {
      const Remembered* match = top;
      top = confirm(top, static_cast<size_t>(fresh - fresh_));
      if (top == match) break;
    }
    const Step step = step_at(address);
    if (!step) [[unlikely]] {
      forget();
      return 0;
    }
    fresh->frame.pc = frame.pc;
    fresh->frame.sp = frame.sp;
    fresh->frame.fp = frame.fp;
    fresh->step = step;
    bool has_caller = false;
    if (step.is_simple()) [[likely]] {
      has_caller = step_to_caller(step, frame);
      address = arch::code_address(frame.pc) - 1;
    } else if (step.kind() == Step::Kind::kTabled) {
      arch::Frame caller = frame;  // Keeps `frame` itself in registers.
      has_caller = step_by_table(step.tabled_rule(), caller);
      frame = caller;
      // A signal interrupts before an instruction, not after a call.
      address = arch::code_address(frame.pc) - (step.tabled_rule().is_signal_frame ? 0 : 1);
    }
    if (!has_caller || fresh == last_fresh_) [[unlikely]] {
      top = start_anew(*fresh, !has_caller);
      break;
    }
    ++fresh;
  }

  const auto fresh_count = static_cast<size_t>(fresh - fresh_);
  if (top + fresh_count >= frames_end_) [[unlikely]] {
    top = drop_outer_frames(top, fresh_count);
  }
  unchanged_ = std::min(unchanged_, static_cast<size_t>(top - frames_));
  Check* check = top->checks_end;
  uint64_t hash = top->hash;
  bool needs_fp = top->needs_fp;
  while (fresh != fresh_) {
    --fresh;
    const Step step = fresh->step;
    const arch::Frame& caller = top->frame;
    if (step.is_simple()) [[likely]] {
      const uintptr_t fp_distance = step.frame_pointer_distance();
      if (needs_fp && fp_distance != 0) {
        *check++ = {pointer_to<const uintptr_t>(caller.sp - fp_distance), caller.fp};
        needs_fp = false;
      }
      *check++ = {pointer_to<const uintptr_t>(caller.sp - step.return_distance()), caller.pc};
      needs_fp |= step.kind() == Step::Kind::kFromFp;
    } else {
      check = add_tabled_checks(*fresh, *top, check);
      needs_fp = true;
    }
    hash = extend(hash, step.location());
    // Field by field: the compiler would build an aggregate on the stack, and stall on copying it.
    ++top;
    top->frame.pc = fresh->frame.pc;
    top->frame.sp = fresh->frame.sp;
    top->frame.fp = fresh->frame.fp;
    top->hash = hash;
    top->location = step.location();
    top->node = 0;
    top->checks_end = check;
    top->needs_fp = needs_fp;
  }
  top_ = top;
  if (!is_cut()) [[likely]] {
    return hash;
  }
  return hash - (top - max_frames_)->hash * multiplier_of_window_;
}

uint32_t Unwinder::node() {
  Remembered* known = top_;
  while (known != frames_ && known->node == 0) --known;
  for (; known != top_; ++known) {
    known[1].node = stack_tree::child(known->node, known[1].location);
    if (known[1].node == 0) return 0;
  }
  return top_->node;
}

}  // namespace heapledger
