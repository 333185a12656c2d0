#include "interposer/lifecycle/attach.h"

#include <sys/prctl.h>

#include <optional>
#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/lifecycle/startup.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/process/environment.h"
#include "interposer/process/notes.h"
#include "interposer/scan/world.h"
#include "interposer/transport/hidden_descriptor.h"
#include "interposer/transport/invitation.h"
#include "interposer/transport/stream.h"

// NOLINTNEXTLINE: libc's name.
extern "C" int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                 void* module);

namespace heapledger::attach {
namespace {

using attachment::gate;
using attachment::Stage;
using wire::Acceptance;
using wire::Enclosure;

constexpr Acceptance kBusy = {
    "another heapledger attach is recording it, or one has left a call in it that has yet to "
    "return",
    true};

struct Switch {
  wire::Mode from;
  wire::Mode to;
};

constinit std::optional<Switch> switched;
constinit std::atomic<bool> wants_scan = false;
constinit wire::End end_of_program;
constinit std::atomic<bool> program_has_ended = false;

const std::atomic<uint32_t>& word_of(const std::atomic<Stage>& stage) {
  return reinterpret_cast<const std::atomic<uint32_t>&>(stage);
}

void set_stage(Stage stage) {
  gate->stage = stage;
  futex_wake(word_of(gate->stage));
}

void wait_while(Stage stage, uint64_t longest_us) {
  futex_wait(word_of(gate->stage), static_cast<uint32_t>(stage), longest_us);
}

void change_mode(wire::Mode mode) {
  requests::set_mode(mode);
  advance_epoch();
  stream::mode_changed();
}

// The timer thread does the work, as it has the stack for it.
void end_recording(wire::End end) {
  end_of_program = end;
  program_has_ended = true;
  timer::wake();
  const uint64_t deadline = clock_us() + (wants_scan ? 600 : 3) * kSecond;
  while (gate->stage == Stage::kRecording && timer::is_running() && clock_us() < deadline)
    wait_while(Stage::kRecording, 100 * kMillisecond);
}

void with_loader_locked(FunctionRef<void()> work) {
  const Locked no_fork_meanwhile(gate->fork_lock);
  elf::with_objects_locked(work);
}

void register_handlers_once() {
  HEAPLEDGER_LASTING static constinit bool is_registered = false;
  if (std::exchange(is_registered, true)) return;
  const auto at_exit = [](int status, void* /*unused*/) {
    if (const attachment::Visit visit; visit && owns_state())
      end_recording({wire::Ending::kExit, static_cast<uint32_t>(status & 0xff), {}, true});
  };
  HEAPLEDGER_NEXT(on_exit)(+at_exit, nullptr);
  HEAPLEDGER_NEXT(__register_atfork)
  (
      +[] { static_cast<void>(gate->fork_lock.acquire()); }, +[] { gate->fork_lock.release(); },
      attachment::wipe_gate, nullptr);
}

// With the stage kChanging, and no visitors. `is_alone` in a forked child, whose locks may be held.
void undo_join(bool is_alone) {
  const SignalBlock blocked(~signal_bit(kStopSignal));
  if (!is_alone) timer::stop();
  is_alone ? unbind_late() : with_loader_locked([] { unbind_late(); });
  world::uninstall();
  for (HiddenDescriptor* descriptor : hidden::kAll) descriptor->close();
  lasting::return_to_first_state();
  gate->pid = process_id();
  gate->has_keeper = false;
  set_stage(Stage::kIdle);
}

bool leave() {
  const int pid = gate->pid;
  Stage over = Stage::kOver;
  // The caller may be the loader, in mid-change, or a child of vfork.
  if (attachment::has_visitors() || _r_debug.r_state != r_debug::RT_CONSISTENT ||
      (pid != 0 && pid != process_id()) ||
      !gate->stage.compare_exchange_strong(over, Stage::kChanging)) {
    return false;
  }
  undo_join(pid == 0);
  return true;
}

Acceptance admit(Invitation& invitation) {
  wants_scan = invitation.option("HEAPLEDGER_LEAK_SCAN").leak_scan;
  const long error = stream::admit_guest(
      invitation.stream(), invitation.enclosed(Enclosure::kLeash),
      invitation.variable(wire::kTokenVariable), invitation.content().wants_files);
  if (error == -EBUSY) return kBusy;
  if (error != 0) return {error == -ESRCH ? "it is exiting" : "it has no descriptors to spare"};
  if (timer::start_for_guest()) return {};
  stream::dismiss_guest({});
  return {"it may not start another thread; see its ulimit -u and its cgroup's pids.max"};
}

Acceptance join_late(Invitation& invitation, bool may_stay) {
  if (!lasting::remember_first_state()) return {"it is out of memory"};
  leave_if_due();
  if (Stage idle = Stage::kIdle; !gate->stage.compare_exchange_strong(idle, Stage::kChanging))
    return kBusy;
  register_handlers_once();
  gate->has_keeper = may_stay;
  tls = {.recording = ++attachment::serial};
  Acceptance acceptance;
  with_loader_locked([&] {
    acceptance.refusal = start_up_late(invitation.content());
    if (!acceptance.refusal.empty()) return;
    stream::prepare_late(invitation.enclosed(Enclosure::kStat),
                         invitation.enclosed(Enclosure::kMaps),
                         invitation.enclosed(Enclosure::kStatm));
    acceptance = admit(invitation);
    if (acceptance.refusal.empty()) set_stage(Stage::kRecording);
  });
  if (!acceptance.refusal.empty()) undo_join(false);
  return acceptance;
}

Acceptance receive_as_guest(Invitation& invitation) {
  ensure_set_up();
  if (ReentrancyGuard::refuses_all())
    return {
        "its libheapledger.so has stopped recording, because of a sanitizer or a seccomp filter"};
  if (stream::look_at_leash() != stream::Leash::kNone) return kBusy;
  const wire::Mode present = process.mode;
  wire::Mode wanted = present == wire::Mode::kSample ? wire::Mode::kTrack : present;
  if (!invitation.variable("HEAPLEDGER_MODE").empty())
    wanted = invitation.option("HEAPLEDGER_MODE").mode;
  switched = {present, wanted};
  if (wanted != present) change_mode(wanted);
  const Acceptance acceptance = admit(invitation);
  if (!acceptance.refusal.empty() && wanted != present) change_mode(present);
  return acceptance;
}

// The loader may have been binding a call, or a whole library, as the hooks went in.
void catch_up_with_loader() {
  constexpr int kMostRounds = 50;
  bool is_settled = false;
  for (int round = 0; round < kMostRounds && !is_settled && gate->stage == Stage::kRecording;
       ++round) {
    wait_while(Stage::kRecording, std::min(round + 1, 20) * 2 * kMillisecond);
    const auto loader = round + 1 < kMostRounds ? elf::Loader::kMayBeAtWork : elf::Loader::kIsIdle;
    with_loader_locked([&] { is_settled = bind_stragglers(loader); });
  }
}

void keep() {
  kernel(SYS_prctl, PR_SET_NAME, wire::kThreadName.data());
  catch_up_with_loader();
  while (gate->stage == Stage::kRecording) wait_while(Stage::kRecording, 60 * kSecond);
  for (uint64_t delay_us = 100; !leave(); delay_us = std::min(2 * delay_us, kSecond))
    sleep_us(delay_us);
}

}  // namespace

void accept_invitation(int socket, bool may_stay) {
  bool stays = false;
  if (Invitation invitation(socket); invitation) {
    const bool is_late = elf::was_loaded_by_attach();
    const Acceptance acceptance = !is_late                ? receive_as_guest(invitation)
                                  : attachment::is_late() ? join_late(invitation, may_stay)
                                                          : Acceptance{"it is out of memory"};
    invitation.answer(acceptance);
    stays = is_late && may_stay && acceptance.refusal.empty();
  }
  if (stays) keep();
}

bool tend(ResidentWatch& resident_watch) {
  const stream::Leash leash = stream::look_at_leash();
  const bool is_due =
      attachment::is_late() ? gate->stage == Stage::kRecording : leash != stream::Leash::kNone;
  if (!is_due || (leash == stream::Leash::kHeld && !program_has_ended)) return true;
  LastWords words;
  words.end = program_has_ended ? end_of_program : wire::End{wire::Ending::kDetached, 0, {}};
  Text<256> remark;
  wire::Note note;
  if (leash != stream::Leash::kDropped) words.memory = resident_watch.measure_now();
  if (leash != stream::Leash::kDropped && wants_scan) {
    const LeakScan scan = requests::scan_from_timer(0);
    if (scan.failure.empty()) {
      words.scan = {scan.by_site, scan.duration_us};
      remark << "The leak scan paused the program for " << scan.paused_us / kMillisecond + 1
             << " ms.";
    } else {
      remark << "No leak scan ran: " << scan.failure << ".";
    }
    note = {words.scan ? wire::NoteKind::kOther : wire::NoteKind::kNoScan, remark.view()};
  }
  const std::optional<Switch> undone = std::exchange(switched, std::nullopt);
  stream::dismiss_guest(words, note);
  if (undone && undone->to == process.mode && undone->from != undone->to) change_mode(undone->from);
  if (attachment::is_late()) set_stage(Stage::kOver);
  return options().timer_thread;
}

void try_to_leave() {
  if (!gate->has_keeper) leave();
}

void leave_before_sandbox() {
  if (const attachment::Visit visit; visit && owns_state()) {
    notes::add(
        wire::NoteKind::kOther,
        "The recording ended early, because the program was about to restrict its system calls.");
    end_recording({wire::Ending::kDetached, 0, {}});
  }
  const uint64_t deadline = clock_us() + kSecond;
  for (Stage stage = gate->stage;
       stage != Stage::kIdle && stage != Stage::kRecording && clock_us() < deadline;
       stage = gate->stage) {
    leave_if_due();
    wait_while(stage, kMillisecond);
  }
}

void forget_guest() {
  const std::optional<Switch> undone = std::exchange(switched, std::nullopt);
  if (undone && undone->to == process.mode) requests::set_mode(undone->from);
}

}  // namespace heapledger::attach
