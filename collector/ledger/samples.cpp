// A sample is varints that are read from the end: its moment with a bit that says whether it has an
// error, its blocks, its bytes, and that error.
#include "collector/ledger/samples.h"

#include <algorithm>
#include <array>

#include "collector/wire/codec.h"

namespace heapledger::ledger {
namespace {

class Packed {
 public:
  explicit Packed(const Sample& sample) {
    const auto error = static_cast<uint64_t>(sample.error);
    if (error != 0) put(error);
    put(sample.outstanding.bytes);
    put(sample.outstanding.blocks);
    put(uint64_t{sample.moment} << 1 | (error != 0 ? 1 : 0));
  }

  [[nodiscard]] const uint8_t* begin() const { return bytes_.data(); }
  [[nodiscard]] const uint8_t* end() const { return begin() + size_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  void put(uint64_t number) { size_ = wire::encode_varint(number, &bytes_[size_]) - begin(); }

  std::array<uint8_t, 4 * wire::kMaxVarintBytes> bytes_;
  size_t size_ = 0;
};

uint64_t take_last_number(std::span<const uint8_t>& bytes) {
  size_t rest = bytes.size();
  uint64_t number = bytes[--rest];
  while (rest != 0 && bytes[rest - 1] >= 0x80) number = number << 7 | (bytes[--rest] & 0x7f);
  bytes = bytes.first(rest);
  return number;
}

Sample take_last(std::span<const uint8_t>& bytes) {
  const uint64_t moment_and_bit = take_last_number(bytes);
  Sample sample;
  sample.moment = static_cast<uint32_t>(moment_and_bit >> 1);
  sample.outstanding.blocks = take_last_number(bytes);
  sample.outstanding.bytes = take_last_number(bytes);
  if (moment_and_bit % 2 != 0) sample.error = static_cast<float>(take_last_number(bytes));
  return sample;
}

}  // namespace

Samples::Samples(std::span<const Sample> samples, size_t spare_bytes) {
  for (const Sample& sample : samples) spare_bytes += Packed(sample).size();
  bytes_.reserve(spare_bytes);
  for (const Sample& sample : samples) push_back(sample);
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
  for (const uint8_t byte : Packed(sample)) bytes_.push_back(byte);
}

bool Samples::push_back_if_room(const Sample& sample) {
  const Packed packed(sample);
  if (bytes_.size() + packed.size() > bytes_.capacity()) return false;
  for (const uint8_t byte : packed) bytes_.push_back(byte);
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
