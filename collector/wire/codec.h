// Turns the items of records.h into bytes and back. Integers are LEB128 varints, zigzagged if
// signed; a string is its length and its bytes; a struct is its fields in order.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

namespace heapledger::wire {

inline constexpr size_t kMaxVarintBytes = 10;

// No encoding of `value` is longer than this.
template <class T>
size_t encoded_bound(const T& value) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return kMaxVarintBytes + value.size();
  } else if constexpr (std::is_class_v<T>) {
    size_t bound = 0;
    T::fields(value, [&](const auto&... field) { return (bound = (encoded_bound(field) + ...)); });
    return bound;
  } else {
    return kMaxVarintBytes;
  }
}

// Writes to `out`, which has room for encoded_bound(value), and returns the end.
template <class T>
uint8_t* encode(const T& value, uint8_t* out) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    out = encode(value.size(), out);
    if (!value.empty()) std::memcpy(out, value.data(), value.size());
    return out + value.size();
  } else if constexpr (std::is_class_v<T>) {
    T::fields(value, [&](const auto&... field) { return ((out = encode(field, out)), ...); });
    return out;
  } else if constexpr (std::is_signed_v<T>) {
    return encode((static_cast<uint64_t>(value) << 1) ^ (value < 0 ? ~uint64_t{0} : 0), out);
  } else {
    auto rest = static_cast<uint64_t>(value);
    for (; rest >= 0x80; rest >>= 7) *out++ = static_cast<uint8_t>(rest | 0x80);
    *out++ = static_cast<uint8_t>(rest);
    return out;
  }
}

inline bool decode_varint(std::span<const uint8_t>& in, uint64_t& value) {
  value = 0;
  for (size_t i = 0; i < in.size() && i < kMaxVarintBytes; ++i) {
    if (i == kMaxVarintBytes - 1 && in[i] > 1) return false;
    value |= static_cast<uint64_t>(in[i] & 0x7f) << (7 * i);
    if (in[i] < 0x80) {
      in = in.subspan(i + 1);
      return true;
    }
  }
  return false;
}

// Reads from the front of `in`. False if the bytes end early or a value is out of range. Strings
// point into `in`.
template <class T>
bool decode(std::span<const uint8_t>& in, T& value) {
  if constexpr (std::is_class_v<T> && !std::is_same_v<T, std::string_view>) {
    return T::fields(value, [&](auto&... field) { return (decode(in, field) && ...); });
  } else {
    uint64_t raw = 0;
    if (!decode_varint(in, raw)) return false;
    if constexpr (std::is_same_v<T, std::string_view>) {
      if (raw > in.size()) return false;
      value = {reinterpret_cast<const char*>(in.data()), raw};
      in = in.subspan(raw);
    } else if constexpr (std::is_enum_v<T>) {
      if (raw >= static_cast<uint64_t>(T::kCount)) return false;
      value = static_cast<T>(raw);
    } else if constexpr (std::is_signed_v<T>) {
      static_assert(std::same_as<T, int64_t>);
      value = static_cast<T>((raw >> 1) ^ (0 - (raw & 1)));
    } else {
      if (raw > std::numeric_limits<T>::max()) return false;
      value = static_cast<T>(raw);
    }
    return true;
  }
}

}  // namespace heapledger::wire
