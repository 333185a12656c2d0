// Patterns with wildcards, as rules and suppressions have them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heapledger::analysis {

enum class QuestionMark : uint8_t { kAnyCharacter, kLiteral };

// Whether all of `text` matches; `*` stands for any run of characters.
bool glob_match(std::string_view pattern, std::string_view text,
                QuestionMark question_mark = QuestionMark::kAnyCharacter);

using Patterns = std::vector<std::string>;  // None is empty.

bool matches_any(const Patterns& patterns, std::string_view text);

// The longest part of a pattern that has no wildcard.
std::string_view longest_literal(std::string_view pattern);

// A pattern that is sought in a binary has a literal part of at least this length.
inline constexpr size_t kMinLiteralBytes = 4;

}  // namespace heapledger::analysis
