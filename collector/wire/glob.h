// Wildcards, as --guard, scope rules and suppressions have them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace heapledger::wire {

enum class QuestionMark : uint8_t { kAnyCharacter, kLiteral };

// Whether all of `text` matches; `*` stands for any run of characters. fnmatch would give [ and the
// backslash a meaning, and C++ names are full of the first.
inline bool glob_match(std::string_view pattern, std::string_view text,
                       QuestionMark question_mark = QuestionMark::kAnyCharacter) {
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

}  // namespace heapledger::wire
