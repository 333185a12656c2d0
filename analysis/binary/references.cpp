#include "analysis/binary/references.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "analysis/base/parallel.h"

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

// Takes every byte for a possible opcode, since few of the operands that follow hit the targets.
void scan_x86(std::string_view code, uint64_t address, AddressRange targets, bool is_fixed,
              std::vector<Reference>& all) {
  constexpr size_t kPiece = 262144;  // Read once for each opcode, so it should stay in the cache.
  std::vector<std::vector<Reference>> by_piece(code.size() / kPiece + 1);
  parallel_for(by_piece.size(), [&](size_t index) {
    const size_t start = index * kPiece;
    const std::string_view piece = code.substr(0, start + kPiece);
    std::vector<Reference>& found = by_piece[index];
    const auto find = [&](uint8_t opcode) {
      const bool is_lea = opcode == 0x8d;
      const auto first = std::ssize(found);
      for (size_t at = start;
           (at = piece.find(static_cast<char>(opcode), at)) != std::string_view::npos;) {
        const size_t operand = ++at + (is_lea ? 1 : 0);
        if (operand + 4 > code.size()) break;
        const int32_t value = load32(&code[operand]);
        const bool is_relative = is_lea || opcode >= 0xe8;
        const uint64_t target =
            is_relative ? address + operand + 4 + value : static_cast<uint32_t>(value);
        if (targets.contains(target) && (!is_lea || (code[at] & 0xc7) == 0x05))
          found.push_back({address + operand - 1, target});
      }
      std::ranges::inplace_merge(found, found.begin() + first, {}, &Reference::from);
    };
    for (const uint8_t opcode : {0xe8, 0xe9, 0x8d}) find(opcode);  // call, jmp, lea
    for (uint8_t move = 0xb8; is_fixed && move <= 0xbf; ++move) find(move);
  });
  for (const std::vector<Reference>& found : by_piece)
    all.insert(all.end(), found.begin(), found.end());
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
