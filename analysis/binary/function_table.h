#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "analysis/binary/elf_file.h"

namespace heapledger::analysis {

// The functions of a file in address order, from its unwind tables, which stripping leaves alone.
class FunctionTable {
 public:
  explicit FunctionTable(const ElfFile& file);

  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] uint64_t start(size_t index) const { return field(index, 0); }
  [[nodiscard]] AddressRange range(size_t index) const;

  [[nodiscard]] std::optional<size_t> containing(uint64_t address) const;
  [[nodiscard]] std::optional<size_t> starting_at(uint64_t address) const;

  // GNU linkers gather the cold and start-up code of every object first. The C runtime's helpers
  // follow, and then each object's ordinary code in the order of linking; this is where that
  // begins.
  [[nodiscard]] size_t first_ordinary() const;

 private:
  [[nodiscard]] uint64_t field(size_t index, size_t column) const;
  [[nodiscard]] size_t count_up_to(uint64_t address) const;

  const ElfFile& file_;
  uint64_t base_ = 0;
  std::string_view rows_;
  size_t count_ = 0;
};

}  // namespace heapledger::analysis
