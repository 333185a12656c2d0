#include "interposer/lifecycle/fork.h"

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/block_table.h"
#include "interposer/blocks/driver_blocks.h"
#include "interposer/blocks/guarded_blocks.h"
#include "interposer/blocks/mappings.h"
#include "interposer/faults/findings.h"
#include "interposer/faults/shortages.h"
#include "interposer/lifecycle/attach.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/scan/resident.h"
#include "interposer/threads/sites.h"
#include "interposer/threads/thread.h"
#include "interposer/transport/stream.h"

namespace heapledger {

void start_in_child() {
  wiped_at_fork().pid = process_id();
  process.start_us = clock_us();
  ++process.generation;
  process.has_threads = false;
  Outstanding::reset(static_cast<int64_t>(threads::bytes_in_use()));
  // mimalloc has no fork handlers, and may wait for ever on what a vanished thread was doing.
  if (threads::forget_all()) mimalloc::stop_using();
  Quarantine::reset_shares();
  mappings::recover_after_fork();
  heaps::reset_levels();
  const bool table_is_whole = block_table::recover_after_fork();
  for (uint32_t heap = wire::kMmapHeap + 1; !table_is_whole && heap <= heaps::count(); ++heap) {
    heaps::lower_coverage(heap, wire::Coverage::kPartial);
  }
  guarded_blocks::keep_inherited_closed();
  resident::start_over();
  sites::start_own();
  findings::forget_all();
  shortages::forget_all();
  driver_blocks::forget_all();
  notes::forget_spawned();
  ending::forget();
  attach::forget_guest();
  stream::open();
  advance_epoch();
  timer::start_in_child();
}

}  // namespace heapledger
