// The cache from a code address to its location and to the step that leads to its caller.
#pragma once

#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/platform/arch.h"
#include "interposer/platform/word_map.h"
#include "interposer/stack/frame_rule.h"

namespace heapledger {

// One word, so that the cache needs no lock and a step needs one load.
class Step {
 public:
  // The first two find the caller's stack pointer at an offset from that register, and the return
  // address and the frame pointer just below it. Any other rule is kept in a table.
  enum class Kind : uint8_t { kFromSp, kFromFp, kOutermost, kTabled };

  static constexpr unsigned kLocationBits = 26;

  Step() = default;
  explicit Step(uint64_t word) : word_(word) {}
  Step(uint32_t location, const FrameRule& rule);

  explicit operator bool() const { return word_ != 0; }
  [[nodiscard]] uint64_t word() const { return word_; }

  [[nodiscard]] uint32_t location() const { return static_cast<uint32_t>(word_ >> 38); }
  [[nodiscard]] Kind kind() const { return static_cast<Kind>(word_ & 3); }
  [[nodiscard]] bool is_simple() const { return (word_ & 2) == 0; }

  // For the simple kinds. Slots are given by their distance below the caller's stack pointer; a
  // distance of 0 says that the frame pointer is unchanged.
  [[nodiscard]] uintptr_t frame_bytes() const { return (word_ << 1) & 0x7fff8; }
  [[nodiscard]] uintptr_t return_distance() const { return (word_ >> 15) & 0x1ff8; }
  [[nodiscard]] uintptr_t frame_pointer_distance() const { return (word_ >> 25) & 0x1ff8; }

  [[nodiscard]] const FrameRule& tabled_rule() const;

 private:
  // From the low end: kind (2 bits), frame size (16), return slot (10) and frame pointer slot (10),
  // all in words, then the location. A tabled rule's number takes the place of the three.
  uint64_t word_ = 0;
};

namespace steps {

inline constinit WordMap by_address(5);  // Calls lie about 32 bytes apart.

// Takes the tables lock. False if that fails or memory has run out.
Step learn(uintptr_t address);

// `address` lies inside the instruction.
inline Step at(uintptr_t address) {
  const uint64_t word = by_address.find(address);
  return word != 0 ? Step(word) : learn(address);
}

inline bool is_known(uintptr_t address) { return by_address.find(address) != 0; }

// The stack pointer of a frame that was reached by a guess, which has given the lowest possible.
// Where the frame record may lie anywhere in a frame, the caller's own record settles it.
uintptr_t stack_pointer_after_guess(const arch::Frame& caller);

// Drops what is known of addresses where a module has come or gone. Under the tables lock.
void forget(Range addresses);
// The same for where one has come, which is cheap unless generated code has ever been seen.
void forget_generated_code(Range addresses);

// For a frame that is not found by its address. Under the tables lock; 0 when out of memory.
uint32_t add_location(const wire::Location& place);

// Numbered from 1. Any thread may read them at any time.
uint32_t location_count();
const wire::Location& location(uint32_t number);

}  // namespace steps
}  // namespace heapledger
