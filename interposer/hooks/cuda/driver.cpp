// Takes over the functions of libcuda. Programs find them by name, or ask cuGetProcAddress, which
// answers with the address of an exported one; so that address tells version and kind of stream.
#include <algorithm>

#include "interposer/elf/link_chain.h"
#include "interposer/hooks/cuda/call.h"
#include "interposer/hooks/cuda/queries.h"
#include "interposer/platform/text.h"
#include "interposer/process/notes.h"
#include "interposer/threads/sites.h"

namespace heapledger {
namespace cuda {
namespace {

void note_unseen(std::string_view what) {
  note_missed_call();
  Text<256> text;
  text << "CUDA memory may be missing, because " << what << ".";
  notes::add(wire::NoteKind::kBlindSpot, text.view());
}

// "cuMemAlloc" for "cuMemAlloc_v2".
std::string_view without_version(std::string_view function) {
  return {function.data(), std::min(function.find('_'), function.size())};
}

// The first versions of most functions take 32-bit addresses, and no context today accepts them.
bool is_first_version(uintptr_t address, std::string_view name) {
  const link_map* driver = elf::object_with_code_at(address);
  return driver != nullptr && elf::Object(*driver).address_of_symbol(name) == address;
}

void watch_lookup(Call& call) {
  if (!call.succeeds() || call.target(1) == 0) return;
  uintptr_t& answer = call.target(1);
  if (const uintptr_t stand_in = hooks::stand_in_for(answer)) {
    answer = stand_in;
    return;
  }
  const std::string_view name = pointer_to<const char>(call[0]);
  const auto is_meant = [&](const Watcher& row) { return without_version(row.function) == name; };
  if (std::ranges::none_of(kMemoryWatchers, is_meant) || is_first_version(answer, name)) return;
  Text<128> what;
  what << "the driver has a version of " << name << " that heapledger does not know";
  record([&](Thread& /*thread*/) { note_unseen(what.view()); });
}

constexpr auto kLookupWatchers = std::to_array<Watcher>(
    {{"cuGetProcAddress", watch_lookup}, {"cuGetProcAddress_v2", watch_lookup}});

// On WSL one libcuda passes calls on to another, perhaps by a jump. But a signal handler may also
// come in, and exit.
bool is_passed_on(const arch::Frame& caller) {
  const link_map* map = elf::object_with_code_at(arch::code_address(caller.pc));
  return map != nullptr && (elf::is_interposer(*map) ||
                            elf::Object(*map).soname().starts_with(driver_blocks::kDriverSoname));
}

uintptr_t watch_driver_call(const hooks::Hook& hook, const hooks::Arguments& arguments,
                            const arch::Frame& caller) {
  const hooks::OutermostCall outermost(tls.driver_call_at, caller.sp);
  if (!outermost && is_passed_on(caller)) return hook.call_original(arguments);
  Call call(hook, arguments, caller);
  static_cast<const Watcher*>(hook.detail)->watch(call);
  return call.result();
}

bool hook_watchers(hooks::Library& library, std::span<const Watcher> watchers) {
  bool is_all_hooked = true;
  for (const Watcher& watcher : watchers) {
    for (const std::string_view suffix : {"", "_ptds", "_ptsz"}) {
      Text<64> name;
      name << watcher.function << suffix;
      const bool has_own_row =
          !suffix.empty() && std::ranges::count(watchers, name.view(), &Watcher::function) != 0;
      if (!has_own_row) is_all_hooked &= library.hook(name.view(), {watch_driver_call, &watcher});
    }
  }
  return is_all_hooked;
}

}  // namespace

uint32_t Call::stack(Thread& thread) const {
  return sites::stack_within(thread, caller_, hook_.original);
}

uint32_t Call::site(Thread& thread, uint32_t heap) const {
  return heap != 0 ? sites::of_threads_stack(thread, stack(thread), {wire::Entry::kDriver, heap})
                   : 0;
}

}  // namespace cuda

void hooks::hook_cuda_driver(Library& library) {
  using namespace cuda;  // NOLINT(google-build-using-namespace)
  if (ReentrancyGuard::refuses_all() ||
      !elf::Object(library.map()).soname().starts_with(driver_blocks::kDriverSoname)) {
    return;
  }
  queries::adopt(library.map());
  bool is_all_hooked = true;
  for (const auto watchers : {kMemoryWatchers, kContextWatchers, kCopyWatchers,
                              std::span<const Watcher>(kLookupWatchers)}) {
    is_all_hooked &= hook_watchers(library, watchers);
  }
  if (!is_all_hooked) note_unseen("the driver's symbol table could not be changed");
  if (library.may_have_been_called()) note_unseen("the driver was noticed only after it had run");
}

}  // namespace heapledger
