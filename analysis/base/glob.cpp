#include "analysis/base/glob.h"

#include <algorithm>

namespace heapledger::analysis {

// fnmatch would give [ and \ a meaning, and C++ names are full of the first.
bool glob_match(std::string_view pattern, std::string_view text, QuestionMark question_mark) {
  size_t in_pattern = 0;
  size_t after_star = 0;
  size_t star_end = 0;
  for (size_t in_text = 0; in_text < text.size();) {
    const bool has_more = in_pattern < pattern.size();
    if (has_more && pattern[in_pattern] == '*') {
      after_star = ++in_pattern;
      if (after_star == pattern.size()) return true;
      star_end = in_text;
    } else if (has_more &&
               (pattern[in_pattern] == text[in_text] ||
                (pattern[in_pattern] == '?' && question_mark == QuestionMark::kAnyCharacter))) {
      ++in_pattern;
      ++in_text;
    } else if (after_star != 0) {
      in_pattern = after_star;
      in_text = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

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
