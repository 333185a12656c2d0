#include "analysis/report/page.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "analysis/base/text.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

size_t width_of(const std::string& text) {
  return std::ranges::count_if(printable(text), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string padded(const std::string& text, size_t width) {
  return text + std::string(width - std::min(width, width_of(text)), ' ');
}

void Page::line(const Row& parts) {
  constexpr std::array<std::string_view, 7> kCodes = {"", "1", "2", "1;31", "1;33", "1;32", "1;36"};
  for (const Text& part : parts) {
    const bool is_styled = colour_ && part.style != Style::kPlain;
    if (is_styled) out_ << "\x1b[" << kCodes[static_cast<size_t>(part.style)] << "m";
    out_ << printable(part.text);
    if (is_styled) out_ << "\x1b[0m";
  }
  out_ << "\n";
}

void Page::heading(const Text& title) {
  line();
  line({title});
}

void Page::paragraph(const std::string& lead, const Text& text) {
  std::string start = lead;
  std::string words;
  for (std::string_view rest = text.text; !rest.empty();) {
    std::string word(wire::take_until(rest, ' '));
    if (!word.empty() && absl::ascii_isdigit(word.back()) && !rest.empty()) {
      word += cat(" ", wire::take_until(rest, ' '));  // A number stays with its unit.
    }
    if (!words.empty() && lead.size() + words.size() + word.size() >= kWidth) {
      line({start, {words, text.style}});
      start.assign(lead.size(), ' ');
      words.clear();
    }
    words += cat(words.empty() ? "" : " ", word);
  }
  line({start, {words, text.style}});
}

void Page::table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows.size(); ++row) {
      widths[column] = std::max(widths[column], width_of(rows[row][column].text));
    }
    if (widths[column] != 0)
      widths[column] = std::max(widths[column], width_of(rows[0][column].text));
  }
  for (const Row& row : rows) {
    const bool is_title = &row == &rows.front();
    Row parts = {{padded(row[0].text, widths[0]), is_title ? Style::kBold : row[0].style}};
    for (size_t column = 1; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string text = row[column].text.empty() ? "-" : row[column].text;
      parts.emplace_back(std::string(widths[column] + 2 - width_of(text), ' ') + text,
                         is_title ? Style::kBold : row[column].style);
    }
    line(parts);
  }
}

}  // namespace heapledger::analysis
