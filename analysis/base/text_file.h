// Reading the text files that users write: scope rules and suppressions.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace heapledger::analysis {

// The file as UTF-8 without a byte-order mark. It is UTF-16 only if its mark says so.
absl::StatusOr<std::string> read_text_file(const std::string& path);

struct Line {
  size_t number = 0;
  std::string_view text;
};

// The lines that are neither blank nor a `#` comment, trimmed. LF, CRLF and CR all end a line.
std::vector<Line> meaningful_lines(std::string_view text);

std::string_view trimmed(std::string_view text);

// Up to a # that follows a blank.
std::string_view without_comment(std::string_view line);

// Without a pair of quotation marks around it.
std::string_view unquoted(std::string_view text);

// A part of a line, shortened to fit into an error.
std::string in_quotes(std::string_view text);

// "FILE:LINE: CAUSE"
absl::Status line_error(std::string_view file, const Line& line, const std::string& cause);

}  // namespace heapledger::analysis
