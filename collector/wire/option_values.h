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

// Without blanks and line ends around it, or a byte-order mark: what `$(cat FILE)` may leave.
constexpr std::string_view bare(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return {text.data(), text.find_last_not_of(kBlanks) + 1};
}

// In any letter case, and with blanks around it. `word` is in lower case.
constexpr bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(bare(text), word, [](char typed, char letter) {
    return (typed >= 'A' && typed <= 'Z' ? typed | 0x20 : typed) == letter;
  });
}

// The result is the position of `text` among `names`.
template <class T>
constexpr bool parse_choice(std::string_view text, std::initializer_list<std::string_view> names,
                            T& result) {
  const auto* found = std::find_if(names.begin(), names.end(),
                                   [&](std::string_view name) { return is_word(text, name); });
  if (found == names.end()) return false;
  result = static_cast<T>(found - names.begin());
  return true;
}

constexpr bool parse_number(std::string_view text, unsigned base, uint64_t& result) {
  uint64_t value = 0;
  text = bare(text);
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

struct Unit {
  std::string_view names;  // With a blank after each.
  uint64_t factor = 1;
};

// Takes a number like 2, 1.5 or 3,760 and then a unit from the front of `text`.
constexpr bool take_quantity(std::string_view& text, std::initializer_list<Unit> units,
                             uint64_t& result) {
  const auto take = [&](size_t length) {
    const std::string_view front(text.data(), std::min(length, text.size()));
    text.remove_prefix(front.size());
    return front;
  };
  const auto take_digits = [&] { return take(text.find_first_not_of("0123456789")); };
  text = bare(text);
  uint64_t whole = 0;
  const std::string_view first_digits = take_digits();
  if (!parse_number(first_digits, 10, whole) && !(first_digits.empty() && text.starts_with('.')))
    return false;
  while (text.starts_with(',') && !take(1).empty()) {
    // Anything but groups of three may be a decimal comma.
    const std::string_view group = take_digits();
    uint64_t value = 0;
    if (whole == 0 || group.size() != 3 || !parse_number(group, 10, value) ||
        __builtin_mul_overflow(whole, 1000, &whole) || __builtin_add_overflow(whole, value, &whole))
      return false;
  }
  const bool has_point = text.starts_with('.') && !take(1).empty();
  const std::string_view fraction = take_digits();
  if (has_point && fraction.empty()) return false;
  const std::string_view typed = take(text.find_first_of("0123456789.,"));
  for (const Unit& unit : units) {
    for (std::string_view names = unit.names; !names.empty();) {
      if (!is_word(typed, take_until(names, ' '))) continue;
      uint64_t part = 0;
      for (size_t place = fraction.size(); place-- > 0;)
        part = (part + unit.factor * (fraction[place] - '0')) / 10;
      return !__builtin_mul_overflow(whole, unit.factor, &result) &&
             !__builtin_add_overflow(result, part, &result);
    }
  }
  return false;
}

// As in 4096, 64K, 10MB or 1.5 GiB. Every unit is a power of 1024.
constexpr bool parse_size(std::string_view text, uint64_t& result) {
  uint64_t bytes = 0;
  if (!take_quantity(text,
                     {{" b byte bytes", 1},
                      {"k kb ki kib", uint64_t{1} << 10},
                      {"m mb mi mib", uint64_t{1} << 20},
                      {"g gb gi gib", uint64_t{1} << 30},
                      {"t tb ti tib", uint64_t{1} << 40}},
                     bytes) ||
      !text.empty()) {
    return false;
  }
  result = bytes;
  return true;
}

// As in 40 ms, 2.5s or 1h30m. A number alone is of seconds.
constexpr bool parse_duration(std::string_view text, uint64_t& microseconds) {
  constexpr uint64_t kSecond = 1'000'000;
  constexpr uint64_t kCentury = 36'500 * kSecond * 86'400;
  uint64_t sum = 0;
  text = bare(text);
  const bool is_bare_number = text.find_first_not_of("0123456789.,") == std::string_view::npos;
  do {
    uint64_t part = 0;
    if (!take_quantity(text,
                       {{"us", 1},
                        {"ms", 1000},
                        {is_bare_number ? " " : "s sec secs second seconds", kSecond},
                        {"m min mins minute minutes", 60 * kSecond},
                        {"h hr hrs hour hours", 3600 * kSecond},
                        {"d day days", 86'400 * kSecond},
                        {"w week weeks", 7 * kSecond * 86'400}},
                       part) ||
        part > kCentury - sum) {
      return false;
    }
    sum += part;
  } while (!text.empty());
  microseconds = sum;
  return true;
}

inline constexpr size_t kMostLabels = 16;
inline constexpr size_t kLongestLabel = 100;  // Of a key, a value or a service's name.

// Visits the keys and values of KEY=VALUE,... up to the first bad entry.
constexpr bool for_each_label(std::string_view list, auto&& visit) {
  for (size_t count = 0; !bare(list).empty(); ++count) {
    std::string_view value = take_until(list, ',');
    const bool has_value = value.find('=') != std::string_view::npos;
    const std::string_view key = bare(take_until(value, '='));
    value = bare(value);
    if (!has_value || key.empty() || count == kMostLabels ||
        std::max(key.size(), value.size()) > kLongestLabel) {
      return false;
    }
    visit(key, value);
  }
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
  if (is_word(text, "all")) return true;
  const std::string_view kind = take_until(text, ':');
  text = bare(text);
  if (is_word(kind, "site")) {
    rule.kind = GuardRule::Kind::kSite;
    return text.size() == 16 && parse_number(text, 16, rule.site_id);
  }
  if (is_word(kind, "module")) {
    rule.kind = GuardRule::Kind::kModule;
    rule.module_glob = text;
    return !text.empty();
  }
  if (is_word(kind, "sample")) {
    rule.kind = GuardRule::Kind::kSample;
    return parse_number(text, 10, rule.one_in) && rule.one_in != 0;
  }
  const std::string_view least = take_until(text, '-');
  return is_word(kind, "size") && parse_size(least, rule.min_size) &&
         parse_size(text, rule.max_size) && rule.min_size <= rule.max_size;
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
