#include "interposer/process/attachment.h"

#include <algorithm>
#include <new>

#include "interposer/platform/kernel.h"
#include "interposer/process/thread_local.h"

namespace heapledger::attachment {

HEAPLEDGER_LASTING constinit Gate* gate = nullptr;
HEAPLEDGER_LASTING constinit uint32_t serial = 0;

bool make_gate() {
  static_assert(sizeof(Gate) <= 4096);
  const uintptr_t page = map_anonymous(page_size());
  if (page == 0) return false;
  kernel(SYS_madvise, page, page_size(), MADV_WIPEONFORK);
  gate = new (pointer_to(page)) Gate{Stage::kIdle, process_id(), false, {}, {}};
  return true;
}

void wipe_gate() { new (gate) Gate{}; }

bool Visit::enter() {
  if (gate->stage.load(std::memory_order_relaxed) != Stage::kRecording) return false;
  static_assert(sizeof gate->visits == 32 * sizeof(Gate::Count));
  count_ = &gate->visits[arch::thread_pointer() * 0x9e3779b97f4a7c15 >> 59];
  ++*count_;
  if (gate->stage != Stage::kRecording) return false;
  if (tls.recording != serial)
    tls = {.recording = serial, .in_program_allocator = tls.in_program_allocator};
  return true;
}

// A child that was forked during the visit has no count of it.
void Visit::leave() {
  if (gate->pid.load(std::memory_order_relaxed) != 0) --*count_;
}

bool has_visitors() {
  return std::ranges::any_of(gate->visits, [](const Gate::Count& count) { return count > 0; });
}

}  // namespace heapledger::attachment
