#include "interposer/tracking/unload.h"

#include "interposer/blocks/shadow.h"
#include "interposer/elf/link_chain.h"
#include "interposer/process/events.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/steps.h"

namespace heapledger::tracking {
namespace {

constinit std::atomic<bool> any_is_unwatched = false;

// With the list of objects locked.
void compare_with_loader() {
  for (uint32_t number = 1; number <= modules::count(); ++number) {
    const link_map* known = modules::get(number).map;
    bool is_loaded = known == nullptr;
    elf::for_each_object([&](const link_map& map) { is_loaded |= &map == known; });
    if (!is_loaded) forget_module(known);
  }
}

}  // namespace

void watch_for_unload(const link_map* map) {
  using shadow::State;
  const uintptr_t block = address_of(map);
  while (shadow::state(block) == State::kLive || shadow::state(block) == State::kLiveWatched) {
    if (shadow::change(block, State::kLive, State::kLoaderRecord) ||
        shadow::change(block, State::kLiveWatched, State::kLoaderRecord)) {
      return;
    }
  }
  any_is_unwatched = true;
}

void forget_module(const link_map* map) {
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return;
  const Range extent = modules::remove(map);
  steps::forget(extent);
  events::module_unloaded(extent);
  advance_epoch();
}

void forget_unwatched_modules() {
  if (any_is_unwatched) elf::with_objects_locked([] { compare_with_loader(); });
}

}  // namespace heapledger::tracking
