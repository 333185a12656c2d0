// Where each version of CPython keeps what we read, in bytes. tests/python/programs/layout.c
// compares these with the version's own headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace heapledger::python {

struct Layout {
  int minor = 0;  // Of version 3.

  // In a PyThreadState. The first is pthread_self(). Of the other two, a version may have only one:
  // the innermost frame, and the record that the innermost call of the loop keeps on the C stack.
  struct {
    uint8_t id = 0;
    uint8_t frame = 0;
    uint8_t call = 0;
  } thread;

  // In that record.
  struct {
    uint8_t frame = 0;
    uint8_t previous = 0;
  } call;

  struct InFrame {
    uint8_t previous = 0;
    uint8_t code = 0;
    uint8_t instruction = 0;  // An int that counts within the code; from 3.11 on, an address.
    uint8_t role = 0;         // In 3.11 is_entry, and then owner.
  } frame;

  struct {
    uint8_t file = 0;
    uint8_t name = 0;
    uint8_t first_line = 0;
    uint8_t line_table = 0;
    uint8_t first_traceable = 0;
    uint8_t fixed_bytes = 0;  // From 3.11 on, the instructions follow.
  } code;

  // Where a compact str has its letters.
  struct {
    uint8_t ascii = 0;
    uint8_t other = 0;
  } text;

  uint16_t shared_keys = 0;  // In a class: the names of its instances' attributes.

  // In a PyThreadState: where its stack of frames is free, and then where that ends.
  uint16_t free_frames = 0;

  [[nodiscard]] bool has_frame_objects() const { return minor <= 10; }
};

inline constexpr auto kLayouts = std::to_array<Layout>({
    {9, {176, 24, 0}, {}, {24, 32, 104, 0}, {104, 112, 40, 120, 0, 176}, {48, 72}, 864},
    {10, {176, 24, 48}, {0, 8}, {24, 32, 96, 0}, {104, 112, 40, 120, 0, 176}, {48, 72}, 872},
    {11,
     {152, 0, 56},
     {8, 16},
     {48, 32, 56, 68},
     {112, 120, 72, 136, 168, 184},
     {48, 72},
     872,
     304},
    {12, {136, 0, 56}, {0, 8}, {8, 0, 56, 70}, {112, 120, 68, 136, 176, 192}, {40, 56}, 880, 240},
    {13, {152, 72, 0}, {}, {8, 0, 56, 70}, {112, 120, 68, 136, 184, 200}, {40, 56}, 880, 240},
    {14, {152, 72, 0}, {}, {8, 0, 56, 74}, {112, 120, 68, 136, 192, 208}, {40, 56}, 880, 240},
});

// The same in all of them.
inline constexpr size_t kTypeOffset = 8;
inline constexpr size_t kLengthOffset = 16;
inline constexpr size_t kTextStateOffset = 32;
inline constexpr size_t kBytesOffset = 32;
inline constexpr size_t kBasicSizeOffset = 32;
inline constexpr size_t kDeallocOffset = 48;
inline constexpr size_t kTypeFlagsOffset = 168;
inline constexpr size_t kBaseOffset = 256;
inline constexpr size_t kTypeDictOffset = 264;
inline constexpr size_t kDictOffsetOffset = 288;
inline constexpr size_t kDictKeysOffset = 32;
inline constexpr size_t kDictValuesOffset = 40;
inline constexpr size_t kMethodOffset = 16;  // In a built-in function.
inline constexpr size_t kGcHeaderBytes = 16;
inline constexpr size_t kLongestFrameHeader = 112;
inline constexpr size_t kLongestThreadHeader = 184;
inline constexpr uint8_t kFirstShimOwner = 3;  // From 3.12 on. Such a frame lies on the C stack.

inline constexpr uint64_t kHasInlineValues = uint64_t{1} << 2;  // From 3.13 on.
inline constexpr uint64_t kHasManagedDict = uint64_t{1} << 4;   // From 3.11 on.
inline constexpr uint64_t kIsHeapType = uint64_t{1} << 9;
inline constexpr uint64_t kIsCollected = uint64_t{1} << 14;
inline constexpr uint64_t kIsStr = uint64_t{1} << 28;
inline constexpr uint64_t kIsType = uint64_t{1} << 31;

}  // namespace heapledger::python
