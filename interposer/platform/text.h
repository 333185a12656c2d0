// Building text without allocating.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace heapledger {

struct Hex {
  uint64_t value;
  size_t least_digits = 1;
};

// What does not fit is dropped.
template <size_t kCapacity>
class Text {
 public:
  Text& operator<<(std::string_view part) {
    const size_t length = std::min(part.size(), kCapacity - 1 - size_);
    std::copy_n(part.data(), length, letters_.data() + size_);
    size_ += length;
    letters_[size_] = '\0';
    return *this;
  }

  Text& operator<<(std::integral auto number) {
    const auto bits = static_cast<uint64_t>(number);
    return number > 0 || bits == 0 ? append(bits, 10, 1) : (*this << "-").append(0 - bits, 10, 1);
  }

  Text& operator<<(Hex number) { return append(number.value, 16, number.least_digits); }

  [[nodiscard]] std::string_view view() const { return {letters_.data(), size_}; }
  [[nodiscard]] const char* c_str() const { return letters_.data(); }

  void clear() {
    size_ = 0;
    letters_[0] = '\0';
  }

 private:
  Text& append(uint64_t number, unsigned base, size_t least_digits) {
    std::array<char, 20> digits{};
    size_t count = 0;
    for (; number != 0 || count < least_digits; number /= base) {
      digits[digits.size() - ++count] = "0123456789abcdef"[number % base];
    }
    return *this << std::string_view(digits.end() - count, count);
  }

  std::array<char, kCapacity> letters_{};
  size_t size_ = 0;
};

inline std::string_view base_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

// Removes `prefix` from the front of `text`, if it is there.
inline bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace heapledger
