// A cursor over DWARF-encoded bytes in memory.
#pragma once

#include <cstdint>
#include <cstring>

#include "interposer/platform/kernel.h"

namespace heapledger {

// Past its end it reads zeros.
class DwarfReader {
 public:
  DwarfReader() = default;
  explicit DwarfReader(Range bytes) : at_(bytes.begin), end_(bytes.end) {}

  [[nodiscard]] bool done() const { return at_ >= end_; }
  [[nodiscard]] uintptr_t position() const { return at_; }

  template <class T>
  T fixed() {
    T value = 0;
    if (at_ + sizeof value <= end_) std::memcpy(&value, pointer_to(at_), sizeof value);
    at_ += sizeof value;
    return value;
  }

  uint8_t byte() { return fixed<uint8_t>(); }
  uint64_t unsigned_leb() { return leb(false); }
  int64_t signed_leb() { return static_cast<int64_t>(leb(true)); }

  // The next `bytes` bytes, which this reader skips.
  DwarfReader part(uint64_t bytes) {
    const uintptr_t start = at_;
    at_ = done() || bytes > end_ - at_ ? end_ : at_ + bytes;
    return DwarfReader({start, at_});
  }

  // A value in one of the DW_EH_PE formats, relative to its own address if the encoding says so.
  uintptr_t encoded(uint8_t encoding) {
    constexpr uint8_t kRelativeToItself = 0x10;
    const uintptr_t base = (encoding & 0x70) == kRelativeToItself ? at_ : 0;
    switch (encoding & 0x0f) {
      case 0x01:
        return base + unsigned_leb();
      case 0x02:
        return base + fixed<uint16_t>();
      case 0x03:
        return base + fixed<uint32_t>();
      case 0x09:
        return base + leb(true);
      case 0x0a:
        return base + static_cast<uintptr_t>(fixed<int16_t>());
      case 0x0b:
        return base + static_cast<uintptr_t>(fixed<int32_t>());
      default:
        return base + fixed<uint64_t>();
    }
  }

 private:
  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint8_t next = byte();
      value |= static_cast<uint64_t>(next & 0x7f) << shift;
      if (next >= 0x80) continue;
      if (is_signed && (next & 0x40) != 0 && shift + 7 < 64) value |= ~uint64_t{0} << (shift + 7);
      break;
    }
    return value;
  }

  uintptr_t at_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace heapledger
