// A sample is varints that are read from the end: its moment with a bit that says whether it has an
// error, its blocks, its bytes, and that error.
#include "collector/ledger/samples.h"

#include <algorithm>
#include <array>

#include "collector/wire/codec.h"

namespace heapledger::ledger {
namespace {

constexpr size_t kMostBytes = 4 * wire::kMaxVarintBytes;

uint8_t* pack(const Sample& sample, uint8_t* out) {
  const bool has_error = sample.error >= 1;
  if (has_error) out = wire::encode_varint(static_cast<uint64_t>(sample.error), out);
  out = wire::encode_varint(sample.outstanding.bytes, out);
  out = wire::encode_varint(sample.outstanding.blocks, out);
  return wire::encode_varint(uint64_t{sample.moment} << 1 | (has_error ? 1 : 0), out);
}

[[gnu::always_inline]] inline uint64_t take_last_number(std::span<const uint8_t>& bytes) {
  size_t rest = bytes.size();
  uint64_t number = bytes[--rest];
  while (rest != 0 && bytes[rest - 1] >= 0x80) number = number << 7 | (bytes[--rest] & 0x7f);
  bytes = bytes.first(rest);
  return number;
}

[[gnu::always_inline]] inline Sample take_last(std::span<const uint8_t>& bytes) {
  const uint64_t moment_and_bit = take_last_number(bytes);
  Sample sample;
  sample.moment = static_cast<uint32_t>(moment_and_bit >> 1);
  sample.outstanding.blocks = take_last_number(bytes);
  sample.outstanding.bytes = take_last_number(bytes);
  if (moment_and_bit % 2 != 0) sample.error = static_cast<float>(take_last_number(bytes));
  return sample;
}

}  // namespace

void Samples::assign(std::span<const Sample> samples) {
  thread_local std::vector<uint8_t> room;
  room.resize(std::max(room.size(), samples.size() * kMostBytes));
  uint8_t* end = room.data();
  for (const Sample& sample : samples) end = pack(sample, end);
  const auto size = static_cast<size_t>(end - room.data());
  // Most sites have one or two, which need no allocation.
  const size_t spare = samples.size() <= 2 ? 0 : 8 + size / 8;
  if (bytes_.capacity() < size + spare ||
      bytes_.capacity() > std::max(2 * kInlineBytes, size + 4 * spare)) {
    bytes_.clear();  // Frees them.
    bytes_.reserve(size + 2 * spare);
  }
  bytes_.resize(size);
  std::copy(room.data(), end, bytes_.begin());
}

Sample Samples::back() const {
  std::span<const uint8_t> rest = bytes_;
  return empty() ? Sample() : take_last(rest);
}

void Samples::pop_back() {
  std::span<const uint8_t> rest = bytes_;
  take_last(rest);
  bytes_.resize(rest.size());
}

void Samples::push_back(const Sample& sample) {
  std::array<uint8_t, kMostBytes> packed;
  std::copy(packed.data(), pack(sample, packed.data()), std::back_inserter(bytes_));
}

bool Samples::push_back_if_room(const Sample& sample) {
  std::array<uint8_t, kMostBytes> packed;
  uint8_t* end = pack(sample, packed.data());
  if (bytes_.size() + (end - packed.data()) > bytes_.capacity()) return false;
  std::copy(packed.data(), end, std::back_inserter(bytes_));
  return true;
}

void Samples::append_to(std::vector<Sample>& samples) const {
  const auto before = static_cast<ptrdiff_t>(samples.size());
  for (std::span<const uint8_t> rest = bytes_; !rest.empty();) samples.push_back(take_last(rest));
  std::reverse(samples.begin() + before, samples.end());
}

std::vector<Sample> Samples::unpacked() const {
  std::vector<Sample> samples;
  samples.reserve(most_samples());
  append_to(samples);
  return samples;
}

}  // namespace heapledger::ledger
