// Parsers for the values of options. Each leaves its result alone when it returns false.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace heapledger::wire {

// Removes and returns the text before the first `separator`, which is dropped too.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const size_t length = std::min(text.find(separator), text.size());
  const std::string_view front(text.data(), length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return front;
}

// The result is the position of `text` among `names`.
template <class T>
constexpr bool parse_choice(std::string_view text, std::initializer_list<std::string_view> names,
                            T& result) {
  const auto* found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) return false;
  result = static_cast<T>(found - names.begin());
  return true;
}

constexpr bool parse_number(std::string_view text, unsigned base, uint64_t& result) {
  uint64_t value = 0;
  for (const char letter : text) {
    const size_t digit = std::string_view("0123456789abcdef")
                             .find(letter >= 'A' ? static_cast<char>(letter | 0x20) : letter);
    if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, digit, &value)) {
      return false;
    }
  }
  if (!text.empty()) result = value;
  return !text.empty();
}

// A number of bytes, or of K, M or G (powers of 1024) in either case.
constexpr bool parse_size(std::string_view text, uint64_t& result) {
  if (text.empty()) return false;
  const size_t unit = std::string_view("KkMmGg").find(text.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit / 2 + 1);
  if (shift != 0) text.remove_suffix(1);
  uint64_t value = 0;
  if (!parse_number(text, 10, value) || value > (UINT64_MAX >> shift)) return false;
  result = value << shift;
  return true;
}

struct GuardRule {
  enum class Kind : uint8_t { kSize, kSite, kModule, kSample };
  Kind kind = Kind::kSize;
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;
  uint64_t site_id = 0;
  std::string_view module_glob;
  uint64_t one_in = 0;
};

constexpr bool parse_guard_rule(std::string_view text, GuardRule& rule) {
  if (text == "all") return true;
  const std::string_view kind = take_until(text, ':');
  if (kind == "site") {
    rule.kind = GuardRule::Kind::kSite;
    return text.size() == 16 && parse_number(text, 16, rule.site_id);
  }
  if (kind == "module") {
    rule.kind = GuardRule::Kind::kModule;
    rule.module_glob = text;
    return !text.empty();
  }
  if (kind == "sample") {
    rule.kind = GuardRule::Kind::kSample;
    return parse_number(text, 10, rule.one_in) && rule.one_in != 0;
  }
  const std::string_view least = take_until(text, '-');
  return kind == "size" && parse_size(least, rule.min_size) && parse_size(text, rule.max_size) &&
         rule.min_size <= rule.max_size;
}

// Visits the entries of a comma-separated list up to the first bad one.
constexpr bool for_each_guard_rule(std::string_view list, auto&& visit) {
  while (!list.empty()) {
    GuardRule rule;
    if (!parse_guard_rule(take_until(list, ','), rule)) return false;
    visit(rule);
  }
  return true;
}

}  // namespace heapledger::wire
