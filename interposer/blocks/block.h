// The layout of a tracked block. All canary arithmetic is here.
//
//   [padding | extension 16]  header 8 | front canary 8 | user's bytes | rear canary 8 to 23
//
// The header holds the size and a tag. Both canaries are made from the seal, a keyed hash of the
// header and the address, so the front one is also the header's checksum, and a canary copied from
// another block does not pass. The seal carries most of the tag in the open: if an underflow has
// destroyed the header, finding the rear canary gives the size and the site back.
//
// Only blocks that are over-aligned or huge have an extension. The header has room for 4 GiB, but a
// block that grows must be copied to get one, which is cheaper while it is small.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "collector/wire/records.h"
#include "interposer/accounts/sampling.h"
#include "interposer/platform/kernel.h"

namespace heapledger {

// Which function must release the block.
enum class Family : uint8_t { kMalloc, kNew, kNewArray };

[[gnu::always_inline]] constexpr Family family_of(wire::Entry entry) {
  using wire::Entry;
  if (entry == Entry::kNew || entry == Entry::kDelete) return Family::kNew;
  if (entry == Entry::kNewArray || entry == Entry::kDeleteArray) return Family::kNewArray;
  return Family::kMalloc;
}

// Which allocator the memory came from.
enum class Source : uint8_t { kProgram, kMimalloc };

class Tag {
 public:
  static constexpr unsigned kSiteBits = 26;

  Tag() = default;
  explicit constexpr Tag(uint32_t bits) : bits_(bits) {}
  constexpr Tag(uint32_t site, Family family, Source source, bool extended,
                Counting counting = Counting::kExact)
      : bits_(site << 6 | static_cast<uint32_t>(counting) << 4 |
              static_cast<uint32_t>(extended) << 3 | static_cast<uint32_t>(source) << 2 |
              static_cast<uint32_t>(family)) {}

  [[nodiscard]] constexpr uint32_t bits() const { return bits_; }
  [[nodiscard]] constexpr uint32_t site() const { return bits_ >> 6; }
  [[nodiscard]] constexpr Counting counting() const {
    return static_cast<Counting>(bits_ >> 4 & 3);
  }
  [[nodiscard]] constexpr bool is_extended() const { return (bits_ & 8) != 0; }
  [[nodiscard]] constexpr Source source() const { return static_cast<Source>(bits_ >> 2 & 1); }
  [[nodiscard]] constexpr Family family() const { return static_cast<Family>(bits_ & 3); }
  // Without an extension, and counted exactly.
  [[nodiscard]] constexpr bool is_ordinary() const { return (bits_ & 0x38) == 0; }

 private:
  uint32_t bits_ = 0;
};

struct Block {
  uintptr_t user = 0;
  uint64_t size = 0;
  Tag tag;
  uintptr_t raw = 0;           // What the allocator returned.
  uint8_t alignment_bits = 0;  // Not 0 if it is over-aligned.
};

namespace block {

inline constexpr size_t kAlignment = 16;
inline constexpr size_t kHeaderBytes = 16;  // With the front canary.
inline constexpr size_t kExtendedHeaderBytes = 32;
inline constexpr size_t kLongestRear = 23;
inline constexpr size_t kHugeBytes = size_t{32} << 20;

// Chosen once, before the first block.
inline constinit uint64_t key = 0;

inline uint64_t load(uintptr_t address) {
  uint64_t word = 0;
  std::memcpy(&word, pointer_to(address), sizeof word);
  return word;
}

inline void store(uintptr_t address, uint64_t word) {
  std::memcpy(pointer_to(address), &word, sizeof word);
}

// Where the rear canary ends, from the start of the user's bytes.
constexpr size_t padded(size_t size) { return (size + kLongestRear) & ~(kAlignment - 1); }

constexpr uint8_t alignment_bits(size_t alignment) {
  return alignment > kAlignment ? static_cast<uint8_t>(std::countr_zero(alignment)) : 0;
}

constexpr bool needs_extension(size_t size, size_t alignment) {
  return alignment > kAlignment || size >= kHugeBytes;
}

// What to ask the allocator for.
constexpr size_t total_bytes(size_t size, size_t alignment = kAlignment) {
  return kHeaderBytes + (needs_extension(size, alignment) ? alignment : 0) + padded(size);
}

constexpr uintptr_t user_address(uintptr_t raw, size_t size, size_t alignment) {
  return needs_extension(size, alignment) ? align_up(raw + kExtendedHeaderBytes, alignment)
                                          : raw + kHeaderBytes;
}

// Hides the header's zeros, so that a write of zeros shows, and ties it to its address, so that one
// copied from a like block shows too.
inline uint64_t header_mask(uintptr_t user) { return (user ^ key) * 0x9e3779b97f4a7c15; }

inline uint64_t header_word(uintptr_t user, uint64_t size, Tag tag) {
  return (uint64_t{tag.bits()} << 32 | static_cast<uint32_t>(size)) ^ header_mask(user);
}

// What a header says, right or wrong.
inline Block claimed_by(uintptr_t user, uint64_t header) {
  const uint64_t plain = header ^ header_mask(user);
  return {user, static_cast<uint32_t>(plain), Tag(static_cast<uint32_t>(plain >> 32)),
          user - kHeaderBytes};
}

// Every byte has its top bit set, so none is zero or text. The first, which touches the user's
// bytes on either side, is 0x94 to 0x97: values that programs hardly ever fill memory with.
inline constexpr uint64_t kSealOnes = 0x8080808080808094;
inline constexpr uint64_t kSealZeros = 0x68;
// Clearing this bit of the rear canary marks a block that has gone back to the allocator.
inline constexpr uint8_t kInUseBit = 0x04;

inline uint64_t seal(uintptr_t user, uint64_t header) {
  const uint64_t hash = ((header ^ user) * 0xd6e8feb86659fd93) >> 32;
  return ((header & ~uint64_t{UINT32_MAX}) | hash | kSealOnes) & ~kSealZeros;
}

inline uint64_t seal(const Block& block) {
  return seal(block.user, header_word(block.user, block.size, block.tag));
}

inline uint64_t front_canary(uint64_t seal) { return __builtin_bswap64(seal); }

// The rear canary repeats the seal from its first byte on. Three words, which may overlap, cover
// it.
struct RearWords {
  size_t second_offset;
  size_t last_offset;
  uint64_t last;

  RearWords(size_t size, uint64_t seal)
      : second_offset((padded(size) - size) >> 4 << 3),
        last_offset(padded(size) - size - 8),
        last(std::rotr(seal, static_cast<int>(8 * last_offset))) {}
};

// `rear` is the canary's address, or that of a copy.
[[gnu::always_inline]] inline bool rear_is_intact(uintptr_t rear, size_t size, uint64_t seal) {
  RearWords words(size, seal);
  return ((load(rear) ^ seal) | (load(rear + words.second_offset) ^ seal) |
          (load(rear + words.last_offset) ^ words.last)) == 0;
}

inline uint64_t extension_check(uint64_t extension, uint64_t seal) {
  return (extension ^ seal) * 0x9e3779b97f4a7c15;
}

template <bool kMayBeExtended = true>
[[gnu::always_inline]] inline void write(const Block& block) {
  const uint64_t header = header_word(block.user, block.size, block.tag);
  const uint64_t sealed = seal(block.user, header);
  if (kMayBeExtended && block.tag.is_extended()) {
    const uint64_t extension =
        uint64_t{block.alignment_bits} << 58 | block.size >> 32 << 40 | (block.user - block.raw);
    store(block.user - 32, extension);
    store(block.user - 24, extension_check(extension, sealed));
  }
  store(block.user - 16, header);
  store(block.user - 8, front_canary(sealed));
  const uintptr_t rear = block.user + block.size;
  RearWords words(block.size, sealed);
  store(rear, sealed);
  store(rear + words.second_offset, sealed);
  store(rear + words.last_offset, words.last);
}

// Completes what claimed_by() has given. False if the extension is damaged.
[[gnu::always_inline]] inline bool read_extension(Block& block, uintptr_t bytes, uint64_t sealed) {
  const uint64_t extension = load(bytes - 32);
  block.alignment_bits = static_cast<uint8_t>(extension >> 58);
  block.size |= extension << 6 >> 46 << 32;
  block.raw = block.user - (extension & ((uint64_t{1} << 40) - 1));
  return load(bytes - 24) == extension_check(extension, sealed);
}

// The block, if its header and front canary are intact. `bytes` is `user` or its place in a copy.
[[gnu::always_inline]] inline std::optional<Block> read_header(uintptr_t user, uintptr_t bytes) {
  const uint64_t header = load(bytes - 16);
  const uint64_t sealed = seal(user, header);
  if (load(bytes - 8) != front_canary(sealed)) [[unlikely]] {
    return std::nullopt;
  }
  Block block = claimed_by(user, header);
  if (block.tag.is_extended() && !read_extension(block, bytes, sealed)) return std::nullopt;
  return block;
}

inline std::optional<Block> read_header(uintptr_t user) { return read_header(user, user); }

// Keeps a search for the rear canary from finding that of an earlier block at the same address.
inline void mark_released(const Block& block) {
  *pointer_to<uint8_t>(block.user + block.size) &= static_cast<uint8_t>(~kInUseBit);
}

// The tag for which `canary` is the seal of a block of this address and size, if there is one.
inline std::optional<Tag> tag_in_seal(uint64_t canary, uintptr_t user, uint64_t size) {
  if ((canary & (kSealOnes | kSealZeros)) != kSealOnes) return std::nullopt;
  constexpr uint32_t kHiddenBits = kSealOnes >> 32;
  const uint32_t visible = static_cast<uint32_t>((canary ^ header_mask(user)) >> 32) & ~kHiddenBits;
  uint32_t hidden = 0;
  do {
    const Tag tag(visible | hidden);
    if (seal(user, header_word(user, size, tag)) == canary) return tag;
    hidden = (hidden - kHiddenBits) & kHiddenBits;
  } while (hidden != 0);
  return std::nullopt;
}

}  // namespace block
}  // namespace heapledger
