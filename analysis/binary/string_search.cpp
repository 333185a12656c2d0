#include "analysis/binary/string_search.h"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "analysis/base/glob.h"
#include "analysis/binary/references.h"

namespace heapledger::analysis {
namespace {

constexpr int kFilterBits = 17;

uint32_t gram_at(const char* bytes) {
  static_assert(kMinLiteralBytes >= sizeof(uint32_t));
  uint32_t gram = 0;
  std::memcpy(&gram, bytes, sizeof gram);
  return gram;
}

size_t slot_of(uint32_t gram) { return (gram * 0x9e3779b1U) >> (32 - kFilterBits); }

// Four bytes of a pattern's literal part.
struct Gram {
  uint32_t bytes;
  size_t offset;
  std::string_view literal;
  size_t pattern;
};

// The whole string around the text at `at`.
std::string_view string_around(std::string_view bytes, size_t at) {
  constexpr size_t kLongest = size_t{1} << 16;
  size_t begin = at;
  while (begin > 0 && at - begin < kLongest && is_text_byte(bytes[begin - 1])) --begin;
  size_t end = at;
  while (end < bytes.size() && end - at < kLongest && is_text_byte(bytes[end])) ++end;
  return bytes.substr(begin, end - begin);
}

}  // namespace

// A literal of n bytes has n - 3 grams, so looking at every (n - 3)rd position meets one of them.
std::vector<FoundString> find_strings(const ElfFile& file,
                                      std::span<const std::string_view> patterns) {
  std::vector<FoundString> found;
  if (patterns.empty()) return found;
  size_t stride = SIZE_MAX;
  for (const std::string_view pattern : patterns) {
    stride = std::min(stride, longest_literal(pattern).size() - 3);
  }
  std::bitset<size_t{1} << kFilterBits> filter;
  std::vector<Gram> grams;
  for (size_t pattern = 0; pattern < patterns.size(); ++pattern) {
    const std::string_view literal = longest_literal(patterns[pattern]);
    for (size_t offset = 0; offset < stride; ++offset) {
      grams.push_back({gram_at(&literal[offset]), offset, literal, pattern});
      filter.set(slot_of(grams.back().bytes));
    }
  }
  std::ranges::sort(grams, {}, &Gram::bytes);

  for (const Section& section : file.sections()) {
    if (!section.is_constants()) continue;
    const std::string_view bytes = section.bytes;
    for (size_t at = 0; at + sizeof(uint32_t) <= bytes.size(); at += stride) {
      const uint32_t here = gram_at(&bytes[at]);
      if (!filter[slot_of(here)]) continue;
      for (const Gram& gram : std::ranges::equal_range(grams, here, {}, &Gram::bytes)) {
        if (at < gram.offset || !bytes.substr(at - gram.offset).starts_with(gram.literal)) continue;
        const std::string_view text = string_around(bytes, at);
        if (!glob_match(patterns[gram.pattern], text)) continue;
        found.push_back(
            {section.header.sh_addr + (text.data() - bytes.data()), text, gram.pattern});
      }
    }
  }
  std::ranges::stable_sort(found, {}, &FoundString::address);
  return found;
}

}  // namespace heapledger::analysis
