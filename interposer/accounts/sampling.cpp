#include "interposer/accounts/sampling.h"

#include <algorithm>
#include <array>
#include <bit>

#include "collector/wire/site_id.h"
#include "interposer/accounts/heaps.h"
#include "interposer/process/process.h"

namespace heapledger::sampling {
namespace {

using Wide = unsigned __int128;

// Chances are fractions of 2^64.
constexpr Wide kCertain = Wide{1} << 64;

// Entry i is the chance that none of 2^i bytes is chosen; 0 from the last one that matters on.
constinit std::array<uint64_t, 40> miss_chances{};

// Every block of this size is taken: no gap is that long, which costs the others a chance of 1e-7.
constinit uint64_t certain_bytes = 0;

uint64_t times(uint64_t chance, uint64_t other) {
  return static_cast<uint64_t>(Wide{chance} * other >> 64);
}

// For a size below certain_bytes.
uint64_t chance_of_sample(size_t size) {
  uint64_t miss = UINT64_MAX;
  for (uint64_t bits = size + 1; bits != 0; bits &= bits - 1) {
    miss = times(miss, miss_chances[static_cast<size_t>(std::countr_zero(bits))]);
  }
  return ~miss;
}

// The longest run of bytes whose chance of being missed is still above a random word.
uint64_t draw_gap() {
  const uint64_t threshold = random();
  uint64_t gap = 0;
  uint64_t miss = UINT64_MAX;
  for (size_t i = std::bit_width(certain_bytes); i-- > 0;) {
    const uint64_t longer = times(miss, miss_chances[i]);
    const uint64_t fits = longer > threshold ? UINT64_MAX : 0;  // A branch would be a coin toss.
    miss -= (miss - longer) & fits;
    gap += (uint64_t{1} << i) & fits;
  }
  return std::min(gap, certain_bytes);
}

}  // namespace

void prepare() {
  certain_bytes = 16 * options().sample_bytes;
  miss_chances[0] = static_cast<uint64_t>(kCertain - kCertain / options().sample_bytes);
  for (size_t i = 1; i < miss_chances.size(); ++i) {
    miss_chances[i] = times(miss_chances[i - 1], miss_chances[i - 1]);
  }
}

void turn_on(State on) {
  heaps::lower_coverage(wire::kMallocHeap, wire::Coverage::kSampled);
  has_ever_been_on = true;
  // Whoever has skipped a block must see that when it is freed; unsampled::may_be has the other
  // half.
  std::atomic_thread_fence(std::memory_order_release);
  state = on;
}

bool takes(size_t size) {
  if (size >= certain_bytes) return true;
  if (!tls.has_drawn_sample) {
    tls.has_drawn_sample = true;
    tls.bytes_before_sample = draw_gap();
  }
  if (skips(size)) return false;
  tls.bytes_before_sample = draw_gap();
  return true;
}

Counting rounding_for(size_t size) {
  if (size >= certain_bytes) return Counting::kRoundedDown;
  const uint64_t chance = chance_of_sample(size);
  return times(chance, random()) < (0 - chance) % chance ? Counting::kRoundedUp
                                                         : Counting::kRoundedDown;
}

Weight weight_of(size_t size, Counting counting) {
  if (counting == Counting::kExact || size >= certain_bytes) return {{size, 1}};
  const uint64_t chance = chance_of_sample(size);
  const auto bytes = static_cast<uint64_t>((size * kCertain + chance / 2) / chance);
  const auto blocks = (0 - chance) / chance + 1;
  return {{bytes, blocks + (counting == Counting::kRoundedUp ? 1 : 0)},
          static_cast<uint64_t>(Wide{bytes} * (bytes - size) / options().sample_bytes)};
}

uint64_t standard_error(uint64_t scaled_variance) {
  const Wide variance = Wide{scaled_variance} * options().sample_bytes;
  uint64_t root = 0;
  for (uint64_t bit = uint64_t{1} << 47; bit != 0; bit >>= 1) {
    if (Wide{root | bit} * (root | bit) <= variance) root |= bit;
  }
  return root;
}

uint64_t random() {
  if (tls.random_state == 0) {
    static constinit std::atomic<uint64_t> sequences = 0;
    const uint64_t seed = options().sample_seed;
    tls.random_state = seed == 0 ? random_word() : wire::mix_id(wire::mix_id(0, seed), ++sequences);
  }
  tls.random_state += 0x9e3779b97f4a7c15;
  const Wide product = Wide{tls.random_state} * (tls.random_state ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

void forget_sequence() {
  tls.random_state = 0;
  tls.bytes_before_sample = 0;
  tls.has_drawn_sample = false;
}

}  // namespace heapledger::sampling
