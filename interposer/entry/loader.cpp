// dlclose. dlopen is not wrapped, because the loader takes RUNPATH and $ORIGIN from its caller.
#include <dlfcn.h>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/lifecycle/gate.h"
#include "interposer/tracking/unload.h"

namespace heapledger {

HEAPLEDGER_EXPORT int dlclose(void* handle) noexcept {
  const int result = HEAPLEDGER_NEXT(dlclose)(handle);
  if (const Gate gate; gate) tracking::forget_unwatched_modules();
  return result;
}

}  // namespace heapledger
