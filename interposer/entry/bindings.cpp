#include "interposer/entry/bindings.h"

#include "interposer/elf/link_chain.h"
#include "interposer/elf/pointers.h"
#include "interposer/hooks/cuda/queries.h"
#include "interposer/hooks/hooks.h"
#include "interposer/hooks/pools.h"
#include "interposer/hooks/python.h"
#include "interposer/lifecycle/startup.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"
#include "interposer/python/interpreter.h"

namespace heapledger {
namespace {

// The wrappers that a deeply bound library must not get past either. One that another preload also
// wraps is left alone, since that preload's way to libc would lead back to us.
void bind_other_wrappers() {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"mmap", "mmap64", "munmap", "mremap", "mprotect", "dlsym", "syscall", "pthread_create",
       "pthread_join", "pthread_detach", "sigaction", "signal", "mallinfo", "mallinfo2",
       "malloc_trim"});
  const elf::Object ours(elf::interposer());
  const link_map* libc = elf::libc();
  std::array<elf::Redirection, kNames.size()> redirections;
  size_t count = 0;
  for (const std::string_view name : kNames) {
    if (elf::next_definer(name) == libc)
      redirections[count++] = {name, ours.address_of_symbol(name)};
  }
  elf::redirect_lookups(*libc, std::span(redirections.data(), count));
}

}  // namespace

void bind_entry_points() {
  bind_malloc_family();
  bind_other_wrappers();
  bind_operators();
  hooks::apply_to_initial_libraries();
}

void bind_new_library(const link_map& map, bool may_have_run) {
  hooks::apply_to(map, may_have_run);
}

void unbind_library_at(Range extent) {
  hooks::forget_library_at(extent);
  cuda::queries::forget_library_at(extent);
  pools::forget_library_at(extent);
  python::forget_library_at(extent);
}

void bind_late() {
  hooks::apply_late();
  if (python::is_present() && elf::is_relocated(*python::interpreter.map)) hooks::join_python();
  hooks::move_pointers(attachment::gate->has_keeper ? elf::Loader::kMayBeAtWork
                                                    : elf::Loader::kIsIdle);
}

bool bind_stragglers(elf::Loader loader) {
  const Locked locked(wiped_at_fork().tables_lock);
  return locked && hooks::move_pointers(loader);
}

void unbind_late() { hooks::remove_all(); }

void bind_python() { hooks::join_python(); }

void bind_late_entry_points(const link_map& map) { bind_operators_of_late_runtime(map); }

}  // namespace heapledger
