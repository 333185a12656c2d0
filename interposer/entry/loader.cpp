// dlclose. dlopen is not wrapped, because the loader takes RUNPATH and $ORIGIN from its caller.
#include <dlfcn.h>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/lifecycle/gate.h"
#include "interposer/tracking/unload.h"

namespace heapledger {

HEAPLEDGER_EXPORT int dlclose(void* handle) noexcept {
  auto* next = HEAPLEDGER_NEXT(dlclose).get_even_if_late();
  const int result = next != nullptr ? next(handle) : -1;
  if (const Gate gate; gate) tracking::forget_unwatched_modules();
  return result;
}

}  // namespace heapledger
