#include "interposer/scan/block_index.h"

#include <algorithm>

#include "interposer/blocks/records.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger {
namespace {

using shadow::Among;
using shadow::State;

// Blocks come in order of address, so each page is probed once.
class PageProbe {
 public:
  bool can_read(uintptr_t address) {
    const uintptr_t page = align_down(address, page_size());
    if (page == newer_ || page == older_) return true;
    if (!is_readable(page)) return false;
    older_ = newer_;
    newer_ = page;
    return true;
  }

 private:
  uintptr_t newer_ = 0;
  uintptr_t older_ = 0;
};

std::optional<Block> read_block(uintptr_t user, State state) {
  if (state != State::kRecorded && state != State::kRetired) return block::read_header(user);
  const auto record = records::find(user);
  if (!record) return std::nullopt;
  return record->block;
}

// A cookie takes the elements' alignment, and ends with their count.
bool is_empty_array(const Block& block) {
  const bool may_be_cookie = block.size == 8 || (block.size > 8 && is_power_of_two(block.size) &&
                                                 block.tag.family() == Family::kNewArray);
  return may_be_cookie && block::load(block.user + block.size - 8) == 0;
}

}  // namespace

std::optional<Block> BlockIndex::describe(uintptr_t user) {
  const uint8_t cell = shadow::cell(user)->load(std::memory_order_relaxed);
  if (static_cast<Mark>(cell & shadow::kMarkBits) == Mark::kUnusable) return std::nullopt;
  return read_block(user, static_cast<State>(cell & shadow::kStateBits));
}

bool BlockIndex::build() {
  PageProbe probe;
  const auto add = [&](uintptr_t user) {
    const State state = shadow::state(user);
    const bool has_header = state != State::kRecorded && state != State::kRetired;
    const auto block =
        has_header && !probe.can_read(user - 1) ? std::nullopt : read_block(user, state);
    if (block && block->size >= kLargeBytes) large_.push_back({user, user + block->size});
    if (!shadow::is_live(state)) return;
    if (!block || (block->size != 0 && block->size < kLargeBytes &&
                   !(probe.can_read(user) && probe.can_read(user + block->size - 1)))) {
      set_mark(user, Mark::kUnusable);
      return;
    }
    if (mark(user) == Mark::kExempt) exempt_.push_back(user);
    if (bounds_.begin == 0) bounds_.begin = user;
    bounds_.end = user + block->size + 1;
  };
  shadow::for_each_in({0, shadow::kAddressLimit}, Among::kOccupied, add, shadow::Reading::kHeaders);
  return recent_.resize(size_t{1} << kRecentBits) && !large_.failed() && !exempt_.failed();
}

uintptr_t BlockIndex::search(uintptr_t word) const {
  if (last_found_.contains(word)) return last_found_.begin;
  Found& recent = recent_[word * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
  if (recent.word == word) return recent.user;
  if (shadow::is_live(shadow::state(word))) return word;
  recent = {word, search_below(word)};
  return recent.user;
}

uintptr_t BlockIndex::search_below(uintptr_t word) const {
  if (const uintptr_t near = shadow::last_in({word - kLargeBytes, word}, Among::kLive)) {
    const auto block = describe(near);
    if (!block || word - near > block->size) return 0;
    if (word - near == block->size) return is_empty_array(*block) ? near : 0;
    last_found_ = {near, near + block->size};
    return near;
  }
  const Range* found =
      std::ranges::partition_point(large_, [&](const Range& range) { return range.end <= word; });
  const bool is_inside = found != large_.end() && found->contains(word);
  if (!is_inside || !shadow::is_live(shadow::state(found->begin))) return 0;
  last_found_ = *found;
  return found->begin;
}

}  // namespace heapledger
