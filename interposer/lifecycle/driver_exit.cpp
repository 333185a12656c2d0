#include "interposer/lifecycle/driver_exit.h"

#include <atomic>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/blocks/driver_blocks.h"
#include "interposer/elf/link_chain.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/process/attachment.h"
#include "interposer/scan/world.h"

namespace heapledger::driver_exit {
namespace {

constinit std::atomic<bool> is_prepared = false;
constinit std::atomic<bool> has_scanned = false;

bool driver_has_given_anything() {
  bool found = false;
  driver_blocks::for_each([&](const driver_blocks::Block& block) { found |= block.site != 0; });
  for (uint32_t heap = 1; heap <= heaps::count(); ++heap) {
    found |= heaps::get(heap).is_on_device && heaps::levels[heap].blocks != 0;
  }
  return found;
}

void scan_once(void* /*unused*/) {
  arch::Registers registers{};
  arch::capture_registers(registers);
  if (tls.is_in_dlclose || !owns_state() || has_scanned.exchange(true) || !options().leak_scan ||
      sampling::is_on()) {
    return;
  }
  const ThreadState self = ending::state_in_exit_handler(registers);
  const ReentrancyGuard entered;
  if (!entered || !driver_has_given_anything()) return;
  requests::scan_before_driver_ends(self);
  // The pause has used up their sleeps, and they must not all wake among the destructors.
  sleep_us(2 * kMillisecond);
  world::let_others_settle();
}

}  // namespace

void prepare() {
  if (!is_prepared.load(std::memory_order_relaxed) && !attachment::is_late() &&
      !is_prepared.exchange(true))
    stay_first(nullptr);
}

void stay_first(void* module) {
  static constinit elf::Next<int(void (*)(void*), void*, void*)> at_exit("__cxa_atexit");
  if (is_prepared.load(std::memory_order_relaxed) && !has_scanned && options().leak_scan)
    at_exit(scan_once, nullptr, module);
}

}  // namespace heapledger::driver_exit
