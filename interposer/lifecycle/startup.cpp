#include "interposer/lifecycle/startup.h"

#include <cstdlib>
#include <utility>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/unsampled.h"
#include "interposer/elf/link_chain.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/go_runtime.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/lifecycle/signal_handlers.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/platform/sandbox.h"
#include "interposer/platform/text.h"
#include "interposer/process/attachment.h"
#include "interposer/process/environment.h"
#include "interposer/process/family.h"
#include "interposer/process/notes.h"
#include "interposer/stack/modules.h"
#include "interposer/threads/borrowing.h"
#include "interposer/threads/sites.h"
#include "interposer/transport/stream.h"

extern "C" {
// NOLINTBEGIN: libc's names. The public functions are thin, statically linked wrappers of these.
int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* module);
int __cxa_at_quick_exit(void (*function)(void*, int), void* module);
// NOLINTEND
}

namespace heapledger {
namespace {

constinit bool started_up = false;

void note_what_cannot_be_seen() {
  const link_map* definer = elf::earlier_definer("malloc");
  if (definer == nullptr) return;
  Text<512> text;
  text << (elf::is_executable(*definer) ? "The executable" : base_name(definer->l_name))
       << " defines malloc itself, so its blocks could not be seen"
       << (attachment::is_late() ? "" : ", unless it passes the calls on to libc")
       << ". The memory that it maps is in the mmap heap.";
  notes::add(wire::NoteKind::kBlindSpot, text.view());
  heaps::lower_coverage(wire::kMallocHeap, wire::Coverage::kPartial);
}

void find_fast_clock() {
  elf::for_each_initial_object([](const link_map& map) {
    const elf::Object object(map);
    // An old libc has a variable of the same name.
    if (!object.soname().starts_with("linux-vdso")) return;
    const uintptr_t address = object.address_of_symbol(arch::kVdsoClock);
    if (address != 0) read_clock = reinterpret_cast<ClockFunction*>(address);
  });
}

// These own the heap, and call us while they are half set up themselves.
bool has_sanitizer() {
  bool found = false;
  elf::for_each_initial_object([&](const link_map& map) {
    const elf::Object object(map);
    found |= object.definition("__tsan_init") != nullptr ||
             object.definition("__asan_init") != nullptr ||
             object.definition("__msan_init") != nullptr;
  });
  return found;
}

void start_own_state() {
  find_fast_clock();
  place_wiped_at_fork();
  wiped_at_fork().pid = process_id();
  process.start_us = clock_us();
}

[[gnu::constructor]] void on_load() {
  elf::was_loaded_by_attach() ? void(attachment::make_gate()) : register_with_libc();
}

}  // namespace

void start_up() {
  program_allocator::resolve();
  if (has_sanitizer()) {
    ReentrancyGuard::refuse_all();
    bind_entry_points();
    return;
  }
  sandbox::adapt_to_inherited_filter();
  start_own_state();
  family::begin();
  block::key = random_word();
  environment::read();
  note_what_cannot_be_seen();
  modules::add_loaded();
  elf::for_each_object([](const link_map& map) { go_runtime::adopt(map); });
  sites::start_own();
  Quarantine::reset_shares();
  if (options().mode == wire::Mode::kFull) borrowing::prepare();
  program_allocator::set_up_glibc();
  mimalloc::load();
  bind_entry_points();
  sampling::prepare();
  unsampled::prepare();
  requests::set_mode(options().mode);
  stream::open();
  for (uint32_t module = 1; module <= modules::count(); ++module) {
    stream::pass_module_file(module, false);
  }
  signal_handlers::install();
  started_up = true;
  advance_epoch();
  timer::start();
}

std::string_view start_up_late(const wire::Invitation& invitation) {
  if (has_sanitizer()) return "it was built with a sanitizer, which owns its heap";
  program_allocator::resolve();
  sandbox::adapt_to_inherited_filter(invitation.has_seccomp_filter);
  start_own_state();
  process.has_threads = true;
  environment::adopt(invitation.variables, invitation.command);
  if (environment::variable("HEAPLEDGER_MODE").empty()) process.options.mode = wire::Mode::kTrack;
  if (options().mode == wire::Mode::kFull)
    return "blocks that are joined late cannot have canaries; use --mode=track or sample, or start "
           "it with the preload";
  // Only the guest's last scan is wanted, and the thread only for the guest.
  process.options.leak_scan = process.options.timer_thread = false;
  note_what_cannot_be_seen();
  modules::add_loaded();
  sites::start_own();
  sampling::prepare();
  unsampled::prepare();
  requests::set_mode(options().mode);
  bind_late();
  started_up = true;
  advance_epoch();
  return {};
}

bool has_started_up() { return started_up; }

void register_with_libc() {
  static constinit bool is_registered = false;
  if (std::exchange(is_registered, true)) return;
  ensure_set_up();
  HEAPLEDGER_NEXT(on_exit)
  ([](int status, void* /*unused*/) { ending::after_exit_handlers(status); }, nullptr);
  __cxa_at_quick_exit([](void* /*unused*/, int status) { ending::by_exit(status); }, nullptr);
  const auto in_child = [] {
    // Unless the kernel has done it already, and an earlier handler has allocated since.
    if (wiped_at_fork().pid != process_id()) wipe_after_fork();
    sampling::forget_sequence();
  };
  HEAPLEDGER_NEXT(__register_atfork)
  (
      +[] { wiped_at_fork().has_called_fork = true; }, nullptr, +in_child, nullptr);
}

}  // namespace heapledger
