#include "interposer/python/frames.h"

#include <pthread.h>

#include "interposer/platform/arena.h"
#include "interposer/python/code.h"
#include "interposer/stack/unwinder.h"

namespace heapledger::python {

bool Frames::reserve(uint32_t max_frames) {
  // Shims and the import system take frames that are not shown.
  longest_walk_ = 3 * size_t{max_frames} + 32;
  frames_ = arena::allocate_array<Frame>(2 * longest_walk_ + 1);
  fresh_ = arena::allocate_array<Frame>(longest_walk_);
  return frames_ != nullptr && fresh_ != nullptr;
}

void Frames::forget() {
  depth_ = 0;
  thread_id_ = pthread_self();
  reader_.pages().forget();
}

[[gnu::always_inline]] inline uintptr_t Frames::innermost_frame() {
  const Layout& layout = interpreter.layout;
  call_ = 0;
  if (const Stage stage = interpreter.stage.load(std::memory_order_relaxed);
      stage != Stage::kRunning &&
      (stage != Stage::kFinalizing || interpreter.finalizer != arch::thread_pointer())) [[unlikely]] {
    return 0;
  }
  const uintptr_t state = interpreter.this_thread_state();
  if (state == 0 || !reader_.pages().cover(state, kLongestThreadHeader) ||
      field(state + layout.thread.id) != thread_id_) [[unlikely]] {
    return 0;
  }
  if (layout.thread.call != 0) call_ = field(state + layout.thread.call);
  return layout.thread.frame != 0 ? field(state + layout.thread.frame)
                                  : reader_.pages().word_at(call_ + layout.call.frame);
}

[[gnu::always_inline]] inline uint32_t Frames::location_of(const Frame& frame) {
  const uint32_t dead = interpreter.dead_code_objects.load(std::memory_order_relaxed);
  RecentLocation& recent = recent_locations_[frame.position * 0x9e3779b97f4a7c15 >> 53];
  if (recent.position == frame.position && recent.dead_code_objects == dead) [[likely]] {
    return recent.location;
  }
  const std::optional<uint32_t> location = code::location_of(frame.address, reader_);
  if (location) recent = {frame.position, *location, dead};
  return location.value_or(0);
}

[[gnu::always_inline]] inline void Frames::place(Frame& frame, uint64_t position) {
  const Frame& caller = (&frame)[-1];
  frame.position = position;
  const uint32_t location = location_of(frame);
  const bool is_shown =
      location != 0 && (location != caller.last_shown || location != code::import_location());
  const bool is_imported = is_shown && caller.last_shown == code::import_location() &&
                           caller.last_shown != 0 && code::is_top_level(location);
  frame.last_import = is_imported ? static_cast<uint32_t>(&frame - frames_) : caller.last_import;
  frame.location = is_shown ? location : 0;
  frame.last_shown = is_shown ? location : caller.last_shown;
  frame.hash = is_shown ? Unwinder::extend(caller.hash, location) : caller.hash;
}

template <bool kHasFrameObjects>
[[gnu::always_inline]] inline uint64_t Frames::walk_from(uintptr_t frame, Calls calls) {
  const auto offsets = interpreter.layout.frame;
  const auto position_of = [offsets](uintptr_t address) -> uint64_t {
    if constexpr (!kHasFrameObjects) return field(address + offsets.instruction);
    return Unwinder::extend(field(address + offsets.code),
                            field<uint32_t>(address + offsets.instruction));
  };
  // The innermost of the remembered frames from `number` outwards that has changed, or 0. It reads
  // no frame that walking would not.
  const auto first_changed = [&](size_t number) {
    const size_t trusted = calls == Calls::kSome ? 0 : std::max(frames_[number].last_import, 1U) - 1;
    for (const Frame* known = frames_ + number; known != frames_ + trusted; --known) {
      if (position_of(known->address) != known->position ||
          field(known->address + offsets.previous) != known[-1].address) {
        return static_cast<size_t>(known - frames_);
      }
    }
    return size_t{0};
  };

  // Most often only the innermost frame has moved on, if that.
  if (Frame& top = frames_[depth_]; frame == top.address && depth_ != 0 &&
      field(frame + offsets.previous) == (&top)[-1].address && first_changed(depth_ - 1) == 0) [[likely]] {
    if (const uint64_t position = position_of(frame); position != top.position) place(top, position);
    return top.hash;
  }
  size_t fresh_count = 0;
  size_t kept = 0;
  for (size_t may_match = std::min(depth_, longest_walk_); frame != 0 && fresh_count < longest_walk_;
       frame = field(frame + offsets.previous)) {
    if (const size_t number = number_at(frame);
        number - 1 < may_match && frames_[number].address == frame) {
      const size_t changed = first_changed(number);
      if (changed == 0) {
        kept = number;
        break;
      }
      may_match = changed - 1;
    } else if (!reader_.pages().cover(frame, kLongestFrameHeader)) [[unlikely]] {
      break;
    }
    fresh_[fresh_count].address = frame;
    fresh_[fresh_count++].position = position_of(frame);
  }

  for (depth_ = kept; fresh_count != 0;) {
    Frame& next = frames_[++depth_];
    next.address = fresh_[--fresh_count].address;
    place(next, fresh_[fresh_count].position);
    number_at(next.address) = static_cast<uint16_t>(depth_);
  }
  return frames_[depth_].hash;
}

uint64_t Frames::capture(Calls calls) {
  if (const uint32_t changes = interpreter.changes.load(std::memory_order_relaxed);
      changes != changes_) [[unlikely]] {
    changes_ = changes;
    forget();
  }
  const uintptr_t frame = innermost_frame();
  return interpreter.layout.has_frame_objects() ? walk_from<true>(frame, calls) : walk_from<false>(frame, calls);
}

}  // namespace heapledger::python
