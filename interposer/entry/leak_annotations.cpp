// LeakSanitizer's calls for blocks that are left on purpose. Libraries such as GLib refer to them
// weakly, and so use them whenever a process has them.
#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/faults/places.h"
#include "interposer/lifecycle/reentrancy_guard.h"

HEAPLEDGER_EXPORT void __lsan_ignore_object(const void* pointer);
HEAPLEDGER_EXPORT void __lsan_disable();
HEAPLEDGER_EXPORT void __lsan_enable();

namespace heapledger {
namespace {

void change_exemptions(int change) {
  const ReentrancyGuard entered;
  if (!entered || (change < 0 && entered.thread().leak_exemptions == 0)) return;
  entered.thread().leak_exemptions += change;
  entered.thread().epoch = Thread::kNoEpoch;
}

}  // namespace

// The sanitizer's own runtime may be there too.
#define HEAPLEDGER_PASS_ON(name, ...) \
  if (auto* next = HEAPLEDGER_NEXT(name).get()) next(__VA_ARGS__)

HEAPLEDGER_EXPORT void __lsan_ignore_object(const void* pointer) {
  if (const ReentrancyGuard entered; entered)
    shadow::exempt_from_leaks(live_block_holding(address_of(pointer)).user);
  HEAPLEDGER_PASS_ON(__lsan_ignore_object, pointer);
}

HEAPLEDGER_EXPORT void __lsan_disable() {
  change_exemptions(1);
  HEAPLEDGER_PASS_ON(__lsan_disable);
}

HEAPLEDGER_EXPORT void __lsan_enable() {
  change_exemptions(-1);
  HEAPLEDGER_PASS_ON(__lsan_enable);
}

}  // namespace heapledger
