#include "analysis/base/literal_index.h"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace heapledger::analysis {
namespace {

uint64_t gram_of(std::string_view piece) {
  uint64_t gram = 0;
  std::memcpy(&gram, piece.data(), piece.size());
  return gram;
}

}  // namespace

void LiteralIndex::add(uint32_t pattern, std::span<const std::string_view> literals) {
  std::string_view best;
  std::pair<size_t, size_t> lowest = {SIZE_MAX, SIZE_MAX};
  for (const std::string_view literal : literals) {
    const size_t length = std::min(literal.size(), kGramBytes);
    // From the end, where names differ most.
    for (size_t start = literal.size() - length + 1; start-- > 0;) {
      const auto others = by_gram_.find(gram_of(literal.substr(start, length)));
      const std::pair cost(others == by_gram_.end() ? 0 : others->second.size(),
                           kGramBytes - length);
      if (cost < lowest) std::tie(lowest, best) = std::pair(cost, literal.substr(start, length));
    }
  }
  by_gram_[gram_of(best)].push_back(pattern);
  lengths_ |= 1U << best.size();
}

void LiteralIndex::find(std::string_view text, std::vector<uint32_t>& patterns) const {
  for (size_t length = 1; length <= kGramBytes; ++length) {
    for (size_t start = 0; (lengths_ >> length & 1) != 0 && start + length <= text.size();
         ++start) {
      const auto found = by_gram_.find(gram_of(text.substr(start, length)));
      if (found != by_gram_.end())
        patterns.insert(patterns.end(), found->second.begin(), found->second.end());
    }
  }
}

}  // namespace heapledger::analysis
