#include "interposer/tracking/accounts.h"

#include "interposer/heap/sampling.h"

namespace heapledger::tracking {

// The spread changes first, because it is sent when the counter is seen to have changed.
[[gnu::noinline]] void count_sample(Thread& thread, Tag tag, size_t size) {
  const sampling::Weight weight = sampling::weight_of(size, tag.counting());
  thread.spreads.add(tag.site(), {weight.spread, 1});
  enter(thread, tag.site(), weight.amount);
  events::time_passed();
}

[[gnu::noinline]] void count_release_of_sample(Thread& thread, Tag tag, size_t size) {
  const sampling::Weight weight = sampling::weight_of(size, tag.counting());
  thread.spreads.remove(tag.site(), {weight.spread, 1});
  take_out(thread, tag.site(), weight.amount);
}

void undo_release(Thread& thread, const Block& block) {
  const auto [amount, spread] = sampling::weight_of(block.size, block.tag.counting());
  if (spread != 0) thread.spreads.remove(block.tag.site(), {0 - spread, 0});
  if (thread.counters.remove(block.tag.site(), {0 - amount.bytes, 0 - amount.blocks})) {
    thread.level.rise(amount);
  } else {
    Level::fall_uncounted(0 - amount.bytes);
  }
}

}  // namespace heapledger::tracking
