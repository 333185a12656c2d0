#include "analysis/diff/stack_keys.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "analysis/base/function_name.h"
#include "analysis/base/text.h"
#include "collector/wire/site_id.h"

namespace heapledger::analysis {

using wire::mix_id;

StackKeys::StackKeys(const BySide<const Profile*>& profiles) {
  BySide<absl::flat_hash_set<uint64_t>> known;
  for (const Side side : {kOld, kNew}) {
    const FrameTable& table = profiles[side]->frames();
    absl::flat_hash_map<const Function*, uint64_t> hashes;
    marks_[side].resize(table.size());
    for (const Frame& frame : table.all()) {
      Marks& marks = marks_[side][frame.index];
      const auto [hash, is_new] = hashes.try_emplace(frame.function, 0);
      if (is_new && !frame.function->name.empty())
        hash->second = frame.is_python() ? frame.function->identity
                                         : stable_hash(versionless_name(frame.function->name));
      const AddressNames& address = *frame.address;
      const uint64_t place = address.function_start != 0 ? address.function_start : frame.offset;
      marks.name = marks.shared_name = hash->second;
      marks.shared_print = frame.inlined ? 0 : address.fingerprint;
      marks.exact = marks.name != 0           ? marks.name
                    : marks.shared_print != 0 ? marks.shared_print
                                              : mix_id(frame.module->identity, place);
      marks.is_scheduler = table.scopes()[frame.scope].role == ScopeRole::kScheduler;
      known[side].insert({marks.name, marks.shared_print});
    }
  }
  for (const Side side : {kOld, kNew}) {
    for (Marks& marks : marks_[side]) {
      if (!known[1 - side].contains(marks.shared_name)) marks.shared_name = 0;
      if (!known[1 - side].contains(marks.shared_print)) marks.shared_print = 0;
    }
  }
}

// Stops at a scheduler that runs the owner's work: which thread got it is chance.
template <class Visit>
void StackKeys::for_each_mark(Side side, const Stack& stack, const Owner& owner,
                              Visit visit) const {
  for (size_t position = owner.frame; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    const Marks& marks = marks_[side][frame.index];
    if (!frame.is_listed() && position != owner.frame) continue;
    if (marks.is_scheduler && frame.scope != owner.scope && !frame.inlined) return;
    visit(marks);
  }
}

uint64_t StackKeys::key(KeyLevel level, Side side, const Stack& stack, const Owner& owner) const {
  uint64_t all = 1;
  uint64_t previous = 0;
  uint64_t innermost = 0;
  for_each_mark(side, stack, owner, [&](const Marks& marks) {
    uint64_t mark = level == kEveryFrame ? marks.exact : marks.shared_name;
    if (mark == 0 && level == kSharedFrames) mark = marks.shared_print;
    if (mark == 0 || mark == previous) return;  // A function may be split in two, or call itself.
    if (innermost == 0) innermost = mark;
    all = mix_id(all, previous = mark);
  });
  if (level < kBothEnds || stack.empty()) return all;
  if (level == kInnerEnd) return mix_id(1, innermost);
  const Frame* user = user_frame(stack);
  const uint64_t outer = user == nullptr ? 0 : marks_[side][user->index].shared_name;
  const uint64_t entry = marks_[side][stack[entry_position(stack, owner)]->index].shared_name;
  return mix_id(mix_id(1, outer), level == kBothEnds ? innermost : entry);
}

std::vector<uint64_t> StackKeys::names(Side side, const Stack& stack, const Owner& owner) const {
  std::vector<uint64_t> hashes;
  for_each_mark(side, stack, owner, [&](const Marks& marks) {
    if (marks.name != 0) hashes.push_back(marks.name);
  });
  return hashes;
}

}  // namespace heapledger::analysis
