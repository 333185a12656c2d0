#include "interposer/process/events.h"

#include <algorithm>

#include "interposer/accounts/sampling.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/finding_message.h"
#include "interposer/lifecycle/go_runtime.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/lifecycle/startup.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/steps.h"
#include "interposer/tracking/unload.h"
#include "interposer/transport/stream.h"

namespace heapledger::events {

void peak_reached(uint32_t heap) {
  stream::mark_peak(heap);
  time_passed();
}

void time_passed() {
  static constinit std::atomic<uint64_t> last_update_us = 0;
  if (timer::is_running()) return;
  const uint64_t now = clock_us(CLOCK_MONOTONIC_COARSE);
  uint64_t last = last_update_us;
  if (now - last >= 50 * kMillisecond && last_update_us.compare_exchange_strong(last, now)) {
    requests::serve(requests::Caller::kProgram);
    stream::update();
  }
}

void finding_made(uint32_t number, bool is_first_of_its_kind) {
  if (is_first_of_its_kind) {
    stream::update();  // The process may not live much longer.
    if (!stream::has_collector()) print_finding(number, stream::file_path());
  }
  if (options().on_error == wire::OnError::kAbort && !ending::is_crashing()) ending::by_abort();
}

uint64_t memory_ran_out() {
  return std::max<uint64_t>(stream::mark_moment(wire::kShortageMark), 1);
}

void shortage_stored() { stream::update(); }

void module_unloaded(Range extent) { unbind_library_at(extent); }

void module_loaded(uint32_t module, bool may_have_run) {
  if (!has_started_up()) return;
  steps::forget_generated_code(modules::get(module).extent);
  bind_new_library(*modules::get(module).map, may_have_run);
  if (!attachment::is_late()) go_runtime::adopt(*modules::get(module).map);
  tracking::watch_for_unload(modules::get(module).map);
  stream::pass_module_file(module, true);
}

void python_ran() { bind_python(); }

void module_ran(uint32_t module) {
  const link_map* map = modules::get(module).map;
  // A sample may see a module long after it was loaded, when it is too late to bind it.
  if (map != nullptr && !sampling::has_run() && !attachment::is_late())
    bind_late_entry_points(*map);
}

}  // namespace heapledger::events
