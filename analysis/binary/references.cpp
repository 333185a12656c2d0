#include "analysis/binary/references.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace heapledger::analysis {
namespace {

int32_t load32(const char* bytes) {
  int32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

int64_t sign_extend(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

// Looks at the four bytes at every position as an operand, and only then at the opcode before them.
// Few operands hit the targets, so the loop has no unpredictable branch.
void scan_x86(std::string_view code, uint64_t address, AddressRange targets, bool is_fixed,
              std::vector<Reference>& found) {
  const uint64_t width = targets.end - targets.begin;
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(code[at]); };
  for (size_t at = 1; at + 4 <= code.size(); ++at) {
    const uint64_t target = address + at + 4 + load32(&code[at]);
    if (target - targets.begin >= width) continue;
    const bool is_branch = byte(at - 1) == 0xe8 || byte(at - 1) == 0xe9;
    const bool is_lea = at >= 2 && byte(at - 2) == 0x8d && (byte(at - 1) & 0xc7) == 0x05;
    if (is_branch || is_lea) found.push_back({address + at - 1, target});
  }
  if (!is_fixed) return;
  const size_t relative_count = found.size();
  for (size_t at = 1; at + 4 <= code.size(); ++at) {
    const auto target = static_cast<uint32_t>(load32(&code[at]));
    const bool is_move = (byte(at - 1) & 0xf8) == 0xb8;
    if (target - targets.begin < width && is_move) found.push_back({address + at - 1, target});
  }
  std::ranges::inplace_merge(found, found.begin() + static_cast<ptrdiff_t>(relative_count), {},
                             &Reference::from);
}

// An address is built by adrp, which gives its page, and a later add to that register.
void scan_aarch64(std::string_view code, uint64_t address, AddressRange targets,
                  std::vector<Reference>& found) {
  std::array<uint64_t, 32> pages{};
  for (size_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = static_cast<uint32_t>(load32(&code[at]));
    const uint64_t here = address + at;
    uint64_t target = 0;
    if ((word & 0x7c000000) == 0x14000000) {  // b, bl
      target = here + sign_extend(word, 26) * 4;
    } else if ((word & 0x9f000000) == 0x90000000) {  // adrp
      const int64_t distance = sign_extend((word >> 3 & 0x1ffffc) | (word >> 29 & 3), 21);
      pages[word & 31] = (here & ~uint64_t{0xfff}) + distance * 4096;
    } else if ((word & 0xffc00000) == 0x91000000) {  // add
      const uint64_t page = pages[word >> 5 & 31];
      if (page != 0) target = page + (word >> 10 & 0xfff);
      pages[word & 31] = 0;
    }
    if (target != 0 && targets.contains(target)) found.push_back({here, target});
  }
}

AddressRange covering(const ElfFile& file, bool (Section::*is_wanted)() const) {
  AddressRange all;
  for (const Section& section : file.sections()) {
    if (!(section.*is_wanted)() || section.bytes.empty()) continue;
    const AddressRange range = section.range();
    all = {all.end == 0 ? range.begin : std::min(all.begin, range.begin),
           std::max(all.end, range.end)};
  }
  return all;
}

}  // namespace

std::vector<Reference> find_references(const ElfFile& file, AddressRange code,
                                       AddressRange targets) {
  std::vector<Reference> found;
  for (const Section& section : file.sections()) {
    const uint64_t begin = std::max(code.begin, section.range().begin);
    const uint64_t end = std::min(code.end, section.range().end);
    if (!section.is_code() || begin >= end) continue;
    const std::string_view bytes = section.bytes.substr(begin - section.range().begin, end - begin);
    if (file.header().e_machine == EM_X86_64) {
      scan_x86(bytes, begin, targets, file.header().e_type == ET_EXEC, found);
    } else if (file.header().e_machine == EM_AARCH64) {
      scan_aarch64(bytes, begin, targets, found);
    }
  }
  return found;
}

AddressRange code_range(const ElfFile& file) { return covering(file, &Section::is_code); }

AddressRange constants_range(const ElfFile& file) { return covering(file, &Section::is_constants); }

bool is_text_byte(char byte) {
  return (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t';
}

std::vector<std::string_view> referenced_strings(const ElfFile& file, AddressRange code) {
  constexpr size_t kShortest = 4;
  constexpr size_t kLongest = 4096;
  std::vector<std::string_view> strings;
  for (const Reference& reference : find_references(file, code, constants_range(file))) {
    const std::string_view text = text_at(file.bytes_at(reference.to).substr(0, kLongest), 0);
    if (text.size() >= kShortest && std::ranges::all_of(text, is_text_byte)) {
      strings.push_back(text);
    }
  }
  std::ranges::sort(strings);
  strings.erase(std::unique(strings.begin(), strings.end()), strings.end());
  return strings;
}

}  // namespace heapledger::analysis
