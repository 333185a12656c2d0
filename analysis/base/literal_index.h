// Finds which of many patterns could match a text, without trying them all.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace heapledger::analysis {

class LiteralIndex {
 public:
  // The pattern needs each of the literals, of which none is empty.
  void add(uint32_t pattern, std::span<const std::string_view> literals);

  // Appends the patterns that may have one of their literals in `text`; some more than once.
  void find(std::string_view text, std::vector<uint32_t>& patterns) const;

 private:
  static constexpr size_t kGramBytes = 8;

  // Each pattern stands under the piece of its literals that had the fewest patterns by then.
  absl::flat_hash_map<uint64_t, std::vector<uint32_t>> by_gram_;
  uint32_t lengths_ = 0;  // A bit for each length that a piece has.
};

}  // namespace heapledger::analysis
