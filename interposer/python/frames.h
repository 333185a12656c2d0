// A thread's own Python frames, read when it allocates. They stand still while it is in native
// code, with the GIL or without. Like the unwinder, this remembers the last stack, walks until it
// meets a frame of that, and only confirms the rest.
//
// No pointer is trusted: a library of coroutines allocates while it is swapping stacks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "collector/wire/site_id.h"
#include "interposer/python/objects.h"
#include "interposer/stack/unwinder.h"

namespace heapledger::python {

class Frames {
 public:
  struct Frame {
    uintptr_t address = 0;
    uint64_t position = 0;  // Tells instructions apart until a code object is freed.
    uint64_t hash = 0;      // Of the locations from the outermost frame to this one.
    uint32_t location = 0;  // 0 if it is not shown.
    // The caller of the innermost module so far that is being imported.
    uint32_t last_outside_import = 0;
    uint32_t last_shown = 0;  // Of this frame or one further out.
  };

  // False when out of memory.
  bool reserve(uint32_t max_frames);
  // Needed when another thread takes over.
  void forget();

  // Returns a hash of the locations. An import allocates before it runs a module. So if this is
  // called for every allocation, a module's frame that is still there is the same run of it, and
  // the hundred frames that may lie beyond it need no confirming.
  enum class Calls : uint8_t { kSome, kEveryAllocation };
  uint64_t capture(Calls calls);

  // For a thread that holds the GIL. If at most the innermost frame has changed since capture(),
  // returns a hash that stands for the stack, though not the same one; otherwise 0.
  [[gnu::always_inline]] uint64_t glance(Calls calls) const {
    const Layout& layout = interpreter.layout;
    const uintptr_t state = interpreter.state_with_gil();
    if (state != state_ || depth_ == 0 ||
        interpreter.changes.load(std::memory_order_relaxed) != changes_) [[unlikely]] {
      return 0;
    }
    const bool is_in_state = layout.thread.frame != 0;
    if (!is_in_state && field(state + layout.thread.call) != call_) return 0;
    const uintptr_t frame =
        field(is_in_state ? state + layout.thread.frame : call_ + layout.call.frame);
    return layout.has_frame_objects() ? glance_at<true>(frame, calls)
                                      : glance_at<false>(frame, calls);
  }

  // Frames count from the outermost, which is 1.
  [[nodiscard]] size_t depth() const { return depth_; }
  [[nodiscard]] const Frame& operator[](size_t number) const { return frames_[number]; }

  // The innermost call of the loop's record on the C stack, and the next; 0 if there is none.
  [[nodiscard]] uintptr_t innermost_call() const { return call_; }
  uintptr_t caller_of(uintptr_t call) {
    return reader_.pages().word_at(call + interpreter.layout.call.previous);
  }

 private:
  struct RecentLocation {
    uint64_t position = 0;
    uint32_t location = 0;
    uint32_t dead_code_objects = 0;
  };

  template <bool kHasFrameObjects>
  static uint64_t position_of(uintptr_t frame, Layout::InFrame offsets) {
    if constexpr (!kHasFrameObjects) return field(frame + offsets.instruction);
    return Unwinder::extend(field(frame + offsets.code),
                            field<uint32_t>(frame + offsets.instruction));
  }

  // The innermost of the remembered frames from `number` outwards that has changed, or 0. It reads
  // no frame that walking would not.
  template <bool kHasFrameObjects>
  [[nodiscard, gnu::always_inline]] size_t first_changed(size_t number, Calls calls) const {
    const Layout::InFrame offsets = interpreter.layout.frame;
    const Frame* known = frames_ + number;
    const Frame* trusted = frames_ + (calls == Calls::kSome ? 0 : known->last_outside_import);
    for (; known != trusted; --known) {
      if (position_of<kHasFrameObjects>(known->address, offsets) != known->position ||
          field(known->address + offsets.previous) != known[-1].address) {
        return static_cast<size_t>(known - frames_);
      }
    }
    return 0;
  }

  template <bool kHasFrameObjects>
  [[nodiscard, gnu::always_inline]] uint64_t glance_at(uintptr_t frame, Calls calls) const {
    const Layout::InFrame offsets = interpreter.layout.frame;
    const Frame* top = frames_ + depth_;
    if (frame != top->address || field(frame + offsets.previous) != top[-1].address ||
        first_changed<kHasFrameObjects>(depth_ - 1, calls) != 0) {
      return 0;
    }
    return wire::mix_id(Unwinder::extend(top[-1].hash, uint64_t{changes_} << 32),
                        position_of<kHasFrameObjects>(frame, offsets));
  }

  uintptr_t innermost_frame();
  template <bool kHasFrameObjects>
  uint64_t walk_from(uintptr_t frame, Calls calls);
  uint32_t location_of(const Frame& frame);
  uint16_t& number_at(uintptr_t address) { return numbers_[address * 0x9e3779b97f4a7c15 >> 54]; }

  Frame* frames_ = nullptr;  // Entry 0 is no frame.
  Frame* fresh_ = nullptr;
  size_t longest_walk_ = 0;
  size_t depth_ = 0;
  uintptr_t state_ = 0;
  uintptr_t call_ = 0;
  uintptr_t thread_id_ = 0;
  uint32_t changes_ = 0;
  std::array<uint16_t, 1024> numbers_{};  // Where a frame with that address was last put.
  std::array<RecentLocation, 2048> recent_locations_{};
  ObjectReader reader_;
};

}  // namespace heapledger::python
