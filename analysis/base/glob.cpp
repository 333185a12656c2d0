#include "analysis/base/glob.h"

#include <algorithm>

namespace heapledger::analysis {

bool matches_any(const Patterns& patterns, std::string_view text) {
  return !text.empty() && std::ranges::any_of(patterns, [&](const std::string& pattern) {
    const char first = pattern[0];
    return (first == text[0] || first == '*' || first == '?') && glob_match(pattern, text);
  });
}

std::string_view longest_literal(std::string_view pattern) {
  std::string_view longest;
  while (!pattern.empty()) {
    const size_t length = std::min(pattern.find_first_of("*?"), pattern.size());
    if (length > longest.size()) longest = pattern.substr(0, length);
    pattern.remove_prefix(std::min(length + 1, pattern.size()));
  }
  return longest;
}

}  // namespace heapledger::analysis
