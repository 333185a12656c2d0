// A thread's own Python frames, read when it allocates. They stand still while it is in native code,
// with the GIL or without. Like the unwinder, this remembers the last stack, walks until it meets a
// frame of that, and only confirms the rest.
//
// No pointer is trusted: a library of coroutines allocates while it is swapping stacks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposer/python/objects.h"

namespace heapledger::python {

class Frames {
 public:
  struct Frame {
    uintptr_t address = 0;
    uint64_t position = 0;     // Tells instructions apart until a code object is freed.
    uint64_t hash = 0;         // Of the locations from the outermost frame to this one.
    uint32_t location = 0;     // 0 if it is not shown.
    uint32_t last_import = 0;  // The number of the innermost frame so far that is such a module's.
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

  uintptr_t innermost_frame();
  template <bool kHasFrameObjects>
  uint64_t walk_from(uintptr_t frame, Calls calls);
  uint32_t location_of(const Frame& frame);
  void place(Frame& frame, uint64_t position);
  uint16_t& number_at(uintptr_t address) { return numbers_[address * 0x9e3779b97f4a7c15 >> 54]; }

  Frame* frames_ = nullptr;  // Entry 0 is no frame.
  Frame* fresh_ = nullptr;
  size_t longest_walk_ = 0;
  size_t depth_ = 0;
  uintptr_t call_ = 0;
  uintptr_t thread_id_ = 0;
  uint32_t changes_ = 0;
  std::array<uint16_t, 1024> numbers_{};  // Where a frame with that address was last put.
  std::array<RecentLocation, 2048> recent_locations_{};
  ObjectReader reader_;
};

}  // namespace heapledger::python
