#include "analysis/binary/function_table.h"

#include <algorithm>
#include <cstring>

namespace heapledger::analysis {
namespace {

template <class T>
T load(std::string_view bytes, size_t offset) {
  T value = 0;
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// What every linker writes: version 1, a 4-byte pointer to .eh_frame, a 4-byte count, and rows of
// two 4-byte offsets from the section's start, to a function and to its description.
constexpr std::string_view kUsualHeader = "\x01\x1b\x03\x3b";
constexpr size_t kHeaderBytes = 12;
constexpr size_t kRowBytes = 8;

}  // namespace

FunctionTable::FunctionTable(const ElfFile& file) : file_(file) {
  const Section* section = file.section(".eh_frame_hdr");
  if (section == nullptr || section->bytes.size() < kHeaderBytes ||
      !section->bytes.starts_with(kUsualHeader)) {
    return;
  }
  base_ = section->header.sh_addr;
  rows_ = section->bytes.substr(kHeaderBytes);
  count_ = std::min<size_t>(load<uint32_t>(section->bytes, 8), rows_.size() / kRowBytes);
}

uint64_t FunctionTable::field(size_t index, size_t column) const {
  return base_ + load<int32_t>(rows_, index * kRowBytes + column * sizeof(int32_t));
}

AddressRange FunctionTable::range(size_t index) const {
  // A description holds its length, its parent, the function's start and the function's size. The
  // start is known already, which tells how wide the last two are.
  const uint64_t begin = start(index);
  const uint64_t description = field(index, 1);
  const std::string_view bytes = file_.bytes_at(description);
  const bool is_wide =
      load<uint64_t>(bytes, 8) == begin || description + 8 + load<uint64_t>(bytes, 8) == begin;
  return {begin, begin + (is_wide ? load<uint64_t>(bytes, 16) : load<uint32_t>(bytes, 12))};
}

size_t FunctionTable::count_up_to(uint64_t address) const {
  size_t low = 0;
  for (size_t high = count_; low < high;) {
    const size_t middle = (low + high) / 2;
    if (start(middle) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The helpers are the only constructor and destructor that lie side by side in every file.
size_t FunctionTable::first_ordinary() const {
  constexpr uint64_t kAdjacent = 128;
  const std::vector<uint64_t> destructors = file_.pointers_in(".fini_array");
  for (const uint64_t constructor : file_.pointers_in(".init_array")) {
    const auto is_adjacent = [&](uint64_t destructor) {
      return constructor - destructor < kAdjacent;
    };
    if (std::ranges::any_of(destructors, is_adjacent)) return count_up_to(constructor);
  }
  return 0;
}

std::optional<size_t> FunctionTable::containing(uint64_t address) const {
  const size_t count = count_up_to(address);
  if (count == 0 || !range(count - 1).contains(address)) return std::nullopt;
  return count - 1;
}

std::optional<size_t> FunctionTable::starting_at(uint64_t address) const {
  const size_t count = count_up_to(address);
  if (count == 0 || start(count - 1) != address) return std::nullopt;
  return count - 1;
}

}  // namespace heapledger::analysis
