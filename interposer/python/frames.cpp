#include "interposer/python/frames.h"

#include <pthread.h>

#include "interposer/platform/arena.h"
#include "interposer/python/code.h"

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
      stage != Stage::kRunning && (stage != Stage::kFinalizing ||
                                   interpreter.finalizer != arch::thread_pointer())) [[unlikely]] {
    return 0;
  }
  const uintptr_t state = interpreter.this_thread_state();
  if (state == 0 || !reader_.pages().cover(state, kLongestThreadHeader) ||
      field(state + layout.thread.id) != thread_id_) [[unlikely]] {
    return 0;
  }
  state_ = state;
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

template <bool kHasFrameObjects>
[[gnu::always_inline]] inline uint64_t Frames::walk_from(uintptr_t frame, Calls calls) {
  const auto offsets = interpreter.layout.frame;
  size_t fresh_count = 0;
  size_t kept = 0;
  for (size_t may_match = std::min(depth_, longest_walk_);
       frame != 0 && fresh_count < longest_walk_; frame = field(frame + offsets.previous)) {
    if (const size_t number = number_at(frame);
        number - 1 < may_match && frames_[number].address == frame) {
      const size_t changed = first_changed<kHasFrameObjects>(number, calls);
      if (changed == 0) {
        kept = number;
        break;
      }
      may_match = changed - 1;
    } else if (!reader_.pages().cover(frame, kLongestFrameHeader)) [[unlikely]] {
      break;
    }
    fresh_[fresh_count].address = frame;
    fresh_[fresh_count++].position = position_of<kHasFrameObjects>(frame, offsets);
  }

  for (depth_ = kept; fresh_count != 0;) {
    const Frame& caller = frames_[depth_];
    Frame& next = frames_[++depth_];
    next.address = fresh_[--fresh_count].address;
    next.position = fresh_[fresh_count].position;
    const uint32_t location = location_of(next);
    const bool follows_import =
        caller.last_shown != 0 && caller.last_shown == code::import_location();
    const bool is_shown = location != 0 && !(follows_import && location == caller.last_shown);
    next.location = is_shown ? location : 0;
    next.last_shown = is_shown ? location : caller.last_shown;
    next.hash = is_shown ? Unwinder::extend(caller.hash, location) : caller.hash;
    next.last_outside_import = is_shown && follows_import && code::is_top_level(location)
                                   ? static_cast<uint32_t>(depth_ - 1)
                                   : caller.last_outside_import;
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
  return interpreter.layout.has_frame_objects() ? walk_from<true>(frame, calls)
                                                : walk_from<false>(frame, calls);
}

}  // namespace heapledger::python
