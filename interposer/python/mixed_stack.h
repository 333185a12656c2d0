// One stack of a thread's native and Python frames. The Python frames take the place of the
// interpreter's own, and lie among the others where their call of its loop does.
//
// A stack has two keys. The native one depends on the native frames alone, so it can be kept as a
// known stack's answer (stack/known_stacks.h); the Python frames are read at every call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "collector/wire/site_id.h"
#include "interposer/python/frames.h"
#include "interposer/stack/unwinder.h"

namespace heapledger::python {

// What is kept of the interpreter's frames inside the innermost Python frame.
enum class Inner : uint8_t {
  kAll,
  // The function that an extension called. The rest would make ten times the sites, and say
  // nothing.
  kEntryOnly,
};

class MixedStack {
 public:
  // Null when out of memory.
  static MixedStack* create(uint32_t max_frames);

  void forget() {
    frames_.forget();
    salt_ = wire::mix_id(salt_, 1);
  }

  // For the stack that the unwinder has just captured with that hash. 0 if it can have no Python
  // frames.
  uint64_t native_key(Unwinder& unwinder, uint64_t hash, Inner inner);

  uint64_t python_key(Frames::Calls calls) { return frames_.capture(calls); }

  [[nodiscard, gnu::always_inline]] uint64_t quick_python_key(Frames::Calls calls) const {
    return frames_.glance(calls);
  }

  // What was last stored for a key that is made of those two, or 0.
  [[nodiscard]] uint64_t recent_answer(uint64_t key) const {
    const Answer& recent = answers_[key >> (64 - kAnswerBits)];
    return recent.key == key + salt_ ? recent.word : 0;
  }
  void remember(uint64_t key, uint64_t word) {
    answers_[key >> (64 - kAnswerBits)] = {key + salt_, word};
  }

  // After both keys: the stack as a node of the stack tree, or 0. Under the tables lock.
  uint32_t node(const Unwinder& unwinder, Inner inner);

 private:
  // What is true of the native frames from the outermost to one of them.
  struct Native {
    uint64_t sum = 0;           // Of a hash for each foreign one, which is not the interpreter's.
    uint32_t last_foreign = 0;  // This and the next are numbers of frames.
    uint32_t last_own = 0;
  };
  struct Stored {
    uint32_t location = 0;
    uint32_t node = 0;
  };
  struct Answer {
    uint64_t key;
    uint64_t word;
  };
  class Interleaver;

  static constexpr unsigned kAnswerBits = 12;

  [[nodiscard]] size_t last_unused(const Unwinder& unwinder) const {
    return unwinder.depth() - std::min(unwinder.depth(), max_frames_);
  }

  size_t max_frames_ = 0;
  Native* natives_ = nullptr;
  uint32_t* locations_ = nullptr;  // Innermost first.
  Stored* stored_ = nullptr;       // The last node's frames, outermost first, from entry 1.
  size_t stored_count_ = 0;
  uint64_t salt_ = 0;
  Frames frames_;
  std::array<Answer, size_t{1} << kAnswerBits> answers_;  // Zero, as the arena is.
};

}  // namespace heapledger::python
