// What a site had outstanding over time. A collector holds millions of samples, so they are packed,
// into about five bytes each.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <span>
#include <vector>

#include "collector/wire/records.h"

namespace heapledger::ledger {

// It holds from one moment on, until the next sample.
struct Sample {
  uint32_t moment = 0;  // An index into Process::moments.
  float error = 0;      // The standard error of the bytes, in whole bytes; 0 if they are exact.
  wire::Amount outstanding;
};

// By moment. Nothing is outstanding before the first.
class Samples {
 public:
  // Leaves room for a few more, and gives back what is far more than that.
  void assign(std::span<const Sample> samples);

  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  // All zero if there is none.
  [[nodiscard]] Sample back() const;
  void pop_back();
  void push_back(const Sample& sample);
  // Does nothing and returns false if that would allocate.
  bool push_back_if_room(const Sample& sample);

  void append_to(std::vector<Sample>& samples) const;
  [[nodiscard]] std::vector<Sample> unpacked() const;

  [[nodiscard]] size_t most_samples() const { return bytes_.size() / 3; }
  [[nodiscard]] size_t allocated_bytes() const {
    return bytes_.capacity() > kInlineBytes ? bytes_.capacity() : 0;
  }

 private:
  static constexpr size_t kInlineBytes = 16;
  absl::InlinedVector<uint8_t, kInlineBytes> bytes_;
};

}  // namespace heapledger::ledger
