#include "interposer/python/mixed_stack.h"

#include <algorithm>
#include <new>
#include <utility>

#include "collector/wire/site_id.h"
#include "interposer/platform/arena.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::python {

// Lists the locations from the inside outwards, one call of the interpreter's loop at a time.
class MixedStack::Interleaver {
 public:
  Interleaver(MixedStack& stack, const Unwinder& unwinder)
      : stack_(stack),
        unwinder_(unwinder),
        last_unused_(stack.last_unused(unwinder)),
        native_(unwinder.depth()),
        python_(stack.frames_.depth()),
        last_loop_(unwinder.depth() + 1),
        call_(stack.frames_.innermost_call()) {}

  size_t list(Inner inner) {
    for (bool is_innermost = true; python_ != 0 && count_ < stack_.max_frames_;) {
      const size_t outermost = outermost_frame_of_call();
      const uintptr_t place = place_of_call(outermost);
      if (std::exchange(is_innermost, false)) add_inner_frames(place, inner);
      add_foreign_frames(place);
      for (; python_ >= outermost; --python_) add(stack_.frames_[python_].location);
    }
    if (count_ == 0) add_inner_frames(UINTPTR_MAX, inner);
    add_foreign_frames(UINTPTR_MAX);
    if (count_ == 0) add(unwinder_.location(unwinder_.depth()));
    return count_;
  }

 private:
  void add(uint32_t location) {
    if (location != 0 && count_ < stack_.max_frames_) stack_.locations_[count_++] = location;
  }

  // Before 3.11 each Python frame has a call of its own.
  [[nodiscard]] size_t outermost_frame_of_call() const {
    const Layout& layout = interpreter.layout;
    const uint8_t first_role = layout.minor == 11 ? 1 : kFirstShimOwner;
    size_t number = python_;
    while (!layout.has_frame_objects() && number > 1 &&
           field<uint8_t>(stack_.frames_[number].address + layout.frame.role) < first_role) {
      --number;
    }
    return number;
  }

  // An address within that call's native frame; beyond all frames if it is not known.
  uintptr_t place_of_call(size_t outermost) {
    const Layout& layout = interpreter.layout;
    if (layout.minor >= 12) {
      const uintptr_t shim = stack_.frames_[outermost].address;
      return field<uint8_t>(shim + layout.frame.role) >= kFirstShimOwner ? shim : UINTPTR_MAX;
    }
    if (layout.minor >= 10)
      return call_ != 0 ? std::exchange(call_, stack_.frames_.caller_of(call_)) : UINTPTR_MAX;
    while (last_loop_ > last_unused_ + 1) {
      const arch::Frame& frame = unwinder_.frame(--last_loop_);
      const uintptr_t address = arch::code_address(frame.pc) - 1;
      if (interpreter.loop[0].contains(address) || interpreter.loop[1].contains(address))
        return frame.sp;
    }
    return UINTPTR_MAX;
  }

  // Whether all of that native frame lies inside `place`. Those of a signal's stack may lie
  // anywhere.
  [[nodiscard]] bool is_inside(size_t number, uintptr_t place) const {
    if (number <= last_unused_) return false;
    const uintptr_t outermost = unwinder_.frame(last_unused_ + 1).sp;
    return unwinder_.frame(number).sp > outermost ||
           unwinder_.frame(std::max(number - 1, last_unused_ + 1)).sp <= place;
  }

  void add_inner_frames(uintptr_t place, Inner inner) {
    if (inner == Inner::kAll) {
      for (; is_inside(native_, place); --native_) add(unwinder_.location(native_));
      return;
    }
    const size_t foreign = stack_.natives_[native_].last_foreign;
    if (foreign != native_ && is_inside(foreign, place)) add(unwinder_.location(foreign + 1));
  }

  void add_foreign_frames(uintptr_t place) {
    for (size_t next = 0; is_inside(next = stack_.natives_[native_].last_foreign, place);
         native_ = next - 1) {
      add(unwinder_.location(next));
    }
  }

  MixedStack& stack_;
  const Unwinder& unwinder_;
  const size_t last_unused_;
  size_t native_;  // These two are the innermost frames that are left.
  size_t python_;
  size_t last_loop_;
  uintptr_t call_;
  size_t count_ = 0;
};

MixedStack* MixedStack::create(uint32_t max_frames) {
  void* memory = arena::allocate(sizeof(MixedStack));
  if (memory == nullptr) return nullptr;
  auto* stack = new (memory) MixedStack;
  stack->max_frames_ = max_frames;
  stack->natives_ = arena::allocate_array<Native>(Unwinder::greatest_depth(max_frames) + 1);
  stack->locations_ = arena::allocate_array<uint32_t>(max_frames);
  stack->stored_ = arena::allocate_array<Stored>(max_frames + 1);
  stack->forget();
  return stack->natives_ != nullptr && stack->locations_ != nullptr && stack->stored_ != nullptr &&
                 stack->frames_.reserve(max_frames)
             ? stack
             : nullptr;
}

uint64_t MixedStack::native_key(Unwinder& unwinder, uint64_t hash, Inner inner) {
  const auto depth = static_cast<uint32_t>(unwinder.depth());
  for (auto number = static_cast<uint32_t>(std::min<size_t>(unwinder.take_unchanged(), depth) + 1);
       number <= depth; ++number) {
    const arch::Frame& frame = unwinder.frame(number);
    const Native& caller = natives_[number - 1];
    // Where a foreign frame lies says which Python frames are inside it.
    natives_[number] =
        interpreter.extent.contains(arch::code_address(frame.pc))
            ? Native{caller.sum, caller.last_foreign, number}
            : Native{
                  caller.sum + wire::mix_id(wire::mix_id(1, unwinder.location(number)), frame.sp),
                  number, caller.last_own};
  }
  const Native& all = natives_[depth];
  const size_t unused = last_unused(unwinder);
  if (all.last_own <= unused && (unused != 0 || !unwinder.ended_early())) return 0;
  if (inner == Inner::kAll) return wire::mix_id(1, hash) | 1;
  const bool has_entry = all.last_foreign > unused && all.last_foreign != depth;
  return wire::mix_id(all.sum - natives_[unused].sum,
                      has_entry ? unwinder.location(all.last_foreign + 1) : 0) |
         1;
}

uint32_t MixedStack::node(const Unwinder& unwinder, Inner inner) {
  const size_t count = Interleaver(*this, unwinder).list(inner);
  for (size_t number = 1; number <= count; ++number) {
    const uint32_t location = locations_[count - number];
    if (number <= stored_count_ && stored_[number].location == location) continue;
    stored_count_ = number - 1;
    stored_[number] = {location, stack_tree::child(stored_[number - 1].node, location)};
    if (stored_[number].node == 0) return 0;
    stored_count_ = number;
  }
  return stored_[count].node;
}

}  // namespace heapledger::python
