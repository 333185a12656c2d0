// Laying out text for a terminal. Everything passes through printable(), so the only control codes
// on a page are its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "analysis/base/output.h"

namespace heapledger::analysis {

enum class Style : uint8_t { kPlain, kBold, kDim, kBad, kWarning, kGood, kUser };

struct Text {
  Text(std::string content, Style look = Style::kPlain) : text(std::move(content)), style(look) {}
  Text(const char* content, Style look = Style::kPlain) : text(content), style(look) {}

  std::string text;
  Style style;
};

using Row = std::vector<Text>;

class Page {
 public:
  static constexpr size_t kWidth = 100;

  Page(Output& out, bool colour) : out_(out), colour_(colour) {}

  void line(const Row& parts = {});
  // A blank line, then the title.
  void heading(const Text& title);
  // Wraps at kWidth. The lines after the first are indented as far as `lead` is long.
  void paragraph(const std::string& lead, const Text& text);
  // The first row holds the titles. The first column is aligned left and the others right, and one
  // with nothing below its title is left out.
  void table(const std::vector<Row>& rows);

 private:
  Output& out_;
  bool colour_;
};

// `text` and as many blanks as it lacks to fill `width`.
std::string padded(const std::string& text, size_t width);

}  // namespace heapledger::analysis
