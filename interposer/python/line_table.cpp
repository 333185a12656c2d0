#include "interposer/python/line_table.h"

namespace heapledger::python {

// Pairs of a run's length and of what is added to the line after it. The last run has no pair.
void LineFinder::read_3_9(std::span<const uint8_t> table) {
  if (position_ != 0) line_ += static_cast<int8_t>(table[position_ - 1]);
  end_ = position_ + 2 <= table.size() ? end_ + table[position_] : UINT32_MAX;
  position_ += 2;
}

// Pairs of a run's length and of what is added to the line before it.
void LineFinder::read_3_10(std::span<const uint8_t> table) {
  has_line_ = position_ + 2 <= table.size();
  end_ = has_line_ ? end_ + table[position_] : UINT32_MAX;
  if (!has_line_) return;
  const auto change = static_cast<int8_t>(table[position_ + 1]);
  has_line_ = change != INT8_MIN;
  if (has_line_) line_ += change;
  position_ += 2;
}

// Only an entry's first byte has the top bit. It gives the form, and the length in instructions.
void LineFinder::read_3_11(std::span<const uint8_t> table) {
  has_line_ = position_ < table.size();
  end_ = has_line_ ? end_ + 2 * ((table[position_] & 7) + 1) : UINT32_MAX;
  if (!has_line_) return;
  const int form = table[position_++] >> 3 & 15;
  has_line_ = form != 15;
  if (form >= 10 && form <= 12) line_ += form - 10;
  if (form == 13 || form == 14) {
    uint32_t value = 0;
    for (unsigned shift = 0; position_ < table.size() && shift < 32; shift += 6) {
      value |= (table[position_] & 63U) << shift;
      if ((table[position_++] & 64) == 0) break;
    }
    line_ += static_cast<int32_t>(value % 2 != 0 ? 0 - value / 2 : value / 2);
  }
  while (position_ < table.size() && table[position_] < 128) ++position_;
}

uint32_t LineFinder::line_at(int minor_version, std::span<const uint8_t> table, uint32_t offset) {
  if (offset < begin_ || position_ > table.size()) *this = LineFinder(first_line_);
  while (end_ <= offset && end_ != UINT32_MAX) {
    begin_ = end_;
    if (minor_version == 9) read_3_9(table);
    if (minor_version == 10) read_3_10(table);
    if (minor_version >= 11) read_3_11(table);
  }
  return has_line_ && line_ > 0 ? line_ : 0;
}

}  // namespace heapledger::python
