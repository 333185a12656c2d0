// From an instruction to its line, by a code object's table. CPython has had three formats.
#pragma once

#include <cstdint>
#include <span>

namespace heapledger::python {

// Goes on from the last answer where it can, so that reading a module from top to bottom is linear.
class LineFinder {
 public:
  constexpr LineFinder() = default;
  explicit LineFinder(int32_t first_line) : first_line_(first_line), line_(first_line) {}

  // `offset` is in bytes from the first instruction. 0 if that has no line.
  uint32_t line_at(int minor_version, std::span<const uint8_t> table, uint32_t offset);

 private:
  void read_3_9(std::span<const uint8_t> table);
  void read_3_10(std::span<const uint8_t> table);
  void read_3_11(std::span<const uint8_t> table);

  int32_t first_line_ = 0;
  // The run of instructions that was read last.
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  int32_t line_ = 0;
  uint32_t position_ = 0;  // In the table, after that run.
  bool has_line_ = true;
};

}  // namespace heapledger::python
