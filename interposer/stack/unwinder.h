// A thread's unwinder. It remembers the last stack, steps from the innermost frame until it meets a
// frame of that stack, and then only confirms the rest.
//
// Every step leaves checks: the words that it read, with their addresses. If the words are still
// the same, so are the frames further out. The checks are made from the inside outwards and end at
// the first difference, so they read nothing that stepping would not; in particular no stack that
// is gone. It only ever reads the stack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "interposer/platform/arch.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/stack/steps.h"

namespace heapledger {

class Unwinder {
 public:
  // False when out of memory.
  bool reserve(uint32_t max_frames);

  // Needed when a module has been unloaded, or another thread takes over.
  void forget();

  // Unwinds from a frame that has made a call. Returns a hash of the innermost max_frames frames.
  uint64_t capture(const arch::Frame& innermost);

  // Before capturing from a frame that a signal has interrupted, which may not have saved its link
  // register yet.
  void set_link(const arch::Frame& frame, uintptr_t link) { link_ = {link, frame.sp, 0}; }

  // The stack last captured, as a node of the stack tree; 0 if there is none. Under the tables
  // lock.
  uint32_t node();
  // Whether the stack last captured is so deep that others may have its hash but another node.
  [[nodiscard]] bool is_cut() const { return depth() >= max_frames_; }

  // The frames last captured count from the outermost, which is 1. The innermost max_frames of them
  // are valid.
  [[nodiscard]] size_t depth() const { return static_cast<size_t>(top_ - frames_); }
  [[nodiscard]] const arch::Frame& frame(size_t number) const { return frames_[number].frame; }
  [[nodiscard]] uint32_t location(size_t number) const { return frames_[number].location; }
  // How many of them have stayed as they were since the last call.
  size_t take_unchanged() { return std::exchange(unchanged_, SIZE_MAX); }
  // Whether it met a frame that it could not step over.
  [[nodiscard]] bool ended_early() const {
    return is_whole_ && top_ != frames_ && frames_[1].needs_fp;
  }
  static size_t greatest_depth(size_t max_frames);

  // For keys that combine a stack's hash with a small number.
  static constexpr uint64_t extend(uint64_t hash, uint64_t value) {
    return hash * kMultiplier + value;
  }

 private:
  static constexpr uint64_t kMultiplier = 0xd6e8feb86659fd93;

  struct Check {
    const uintptr_t* slot;
    uintptr_t value;
  };

  struct Remembered {
    arch::Frame frame;
    // A polynomial over the locations from the outermost frame to this one, from which the hash of
    // any run of frames follows by a subtraction.
    uint64_t hash;
    uint32_t location;
    uint32_t node;      // 0 until it is needed.
    Check* checks_end;  // This frame's checks follow those of its caller.
    bool needs_fp;      // Whether this frame or one further out depends on frame.fp.
  };

  struct Fresh {
    arch::Frame frame;
    Step step;
  };

  // In front of the shared table, whose entries lie far apart.
  struct RecentStep {
    uintptr_t inverted_address;  // So that zeros are an empty entry.
    uint64_t step;
  };
  static constexpr size_t kRecentSteps = 512;

  Step step_at(uintptr_t address);
  bool step_to_caller(Step step, arch::Frame& frame);
  bool step_by_table(const FrameRule& rule, arch::Frame& frame);
  Remembered* confirm(Remembered* match, size_t fresh_count);
  Remembered* drop_outer_frames(Remembered* top, size_t fresh_count);
  Remembered* start_anew(const Fresh& outermost, bool is_whole);
  static Check* add_tabled_checks(const Fresh& fresh, const Remembered& caller, Check* next);

  // Outermost first. Entry 0 is no frame: it ends searches and holds the hash to start from.
  Remembered* frames_ = nullptr;
  Remembered* top_ = nullptr;
  Check* checks_ = nullptr;
  Remembered* frames_end_ = nullptr;
  Fresh* fresh_ = nullptr;
  Fresh* last_fresh_ = nullptr;
  size_t max_frames_ = 0;
  size_t unchanged_ = 0;
  uint64_t multiplier_of_window_ = 0;  // To the power of max_frames.
  bool is_whole_ = false;              // Whether entry 1 is the thread's outermost frame.
  ReadableRange readable_;
  arch::Frame link_;  // The link register of the frame with that stack pointer.
  RecentStep* recent_steps_ = nullptr;
  bool has_captured_ = false;
};

}  // namespace heapledger
