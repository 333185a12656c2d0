#include "interposer/stack/rare_stacks.h"

#include <algorithm>
#include <utility>

#include "interposer/platform/arena.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::rare_stacks {
namespace {

constexpr uint64_t kAllowedNodes = uint64_t{1} << 20;
constexpr size_t kStumpFrames = 10;
constexpr int kSeenBits = 16;

constinit uint64_t nodes_used = 0;
constinit uint64_t* seen_keys = nullptr;  // Each until another takes its place.
constinit uint32_t unknown_caller = 0;

}  // namespace

void charge(uint32_t nodes) { nodes_used += nodes; }

bool admits(uint64_t key) {
  if (nodes_used < kAllowedNodes) return true;
  if (seen_keys == nullptr) seen_keys = arena::allocate_array<uint64_t>(size_t{1} << kSeenBits);
  return seen_keys != nullptr &&
         std::exchange(seen_keys[key * 0x9e3779b97f4a7c15 >> (64 - kSeenBits)], key) == key;
}

uint32_t stump_of(const Unwinder& unwinder) {
  if (unknown_caller == 0) {
    const uint32_t nowhere = steps::add_location({});
    unknown_caller = nowhere != 0 ? stack_tree::child(0, nowhere) : 0;
    notes::add(
        wire::NoteKind::kOther,
        "The samples had over a million different frames. From then on, a stack kept only its "
        "innermost 10 until it came a second time.");
  }
  uint32_t stack = unknown_caller;
  const size_t kept = std::min({kStumpFrames, unwinder.depth(), size_t{options().max_frames}});
  for (size_t number = unwinder.depth() - kept + 1; number <= unwinder.depth() && stack != 0;
       ++number)
    stack = stack_tree::child(stack, unwinder.location(number));
  return stack;
}

}  // namespace heapledger::rare_stacks
