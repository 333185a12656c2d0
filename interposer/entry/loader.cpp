// dlsym and dlclose. dlopen is not wrapped, because the loader takes RUNPATH and $ORIGIN from its
// caller.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/tracking/unload.h"

namespace heapledger {
namespace {

[[gnu::noinline]] auto* next_dlsym() { return HEAPLEDGER_NEXT(dlsym).get_even_if_late(); }

// Through the handle of a library, libc's definition is found, which leads to ours.
bool finds_libc(void* handle, const char* name) {
  if (handle == RTLD_NEXT) return true;
  if (handle == RTLD_DEFAULT || elf::is_executable(*static_cast<const link_map*>(handle)))
    return false;
  const uintptr_t found = address_of(next_dlsym()(handle, name));
  return found == elf::next_address(name) ||
         found == elf::Object(elf::interposer()).address_of_symbol(name);
}

// UCX, Open MPI and libfabric overwrite the code of the mapping functions that they find with
// RTLD_NEXT or their own handle, to hear of every page that goes back to the kernel. It must be
// libc's that they find.
[[gnu::noinline]] void* function_to_patch(void* handle, const char* symbol) {
  const std::string_view name = symbol;
  constexpr std::array<std::string_view, 6> kNames = {"mmap",   "mmap64", "munmap",
                                                      "mremap", "sbrk",   "mprotect"};
  if (std::ranges::find(kNames, name) == kNames.end() || elf::next_definer(name) != elf::libc() ||
      elf::earlier_definer(name) != nullptr || !finds_libc(handle, symbol)) {
    return nullptr;
  }
  if (name == "munmap") {
    ensure_set_up();
    mimalloc::stop_using();  // It gives pages back without libc.
  }
  next_dlsym()(RTLD_DEFAULT, "dlsym");  // Clears dlerror(), as any success does.
  return pointer_to(elf::next_address(name));
}

}  // namespace

// Ends in a tail call, because the loader searches from its caller.
HEAPLEDGER_EXPORT void* dlsym(void* handle, const char* name) noexcept {
  auto* next = next_dlsym();
  if (next == nullptr) return nullptr;
  if (void* function = function_to_patch(handle, name)) return function;
  return next(handle, name);
}

HEAPLEDGER_EXPORT int dlclose(void* handle) noexcept {
  auto* next = HEAPLEDGER_NEXT(dlclose).get_even_if_late();
  const bool is_nested = std::exchange(tls.is_in_dlclose, true);
  const int result = next != nullptr ? next(handle) : -1;
  tls.is_in_dlclose = is_nested;
  if (const ReentrancyGuard entered; entered) tracking::forget_unwatched_modules();
  return result;
}

}  // namespace heapledger
