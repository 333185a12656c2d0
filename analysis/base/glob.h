// Patterns with wildcards, as rules and suppressions have them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "collector/wire/glob.h"

namespace heapledger::analysis {

using wire::glob_match;
using wire::QuestionMark;

using Patterns = std::vector<std::string>;  // None is empty.

bool matches_any(const Patterns& patterns, std::string_view text);

// The longest part of a pattern that has no wildcard.
std::string_view longest_literal(std::string_view pattern);

// A pattern that is sought in a binary has a literal part of at least this length.
inline constexpr size_t kMinLiteralBytes = 4;

}  // namespace heapledger::analysis
