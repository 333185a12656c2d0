#include "interposer/transport/stream.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "interposer/blocks/mimalloc.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/platform/mincore.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/platform/sandbox.h"
#include "interposer/process/environment.h"
#include "interposer/process/family.h"
#include "interposer/process/notes.h"
#include "interposer/process/origin.h"
#include "interposer/process/process.h"
#include "interposer/transport/compaction.h"
#include "interposer/transport/connection.h"
#include "interposer/transport/guest.h"
#include "interposer/transport/hidden_descriptor.h"
#include "interposer/transport/ledger_file.h"
#include "interposer/transport/module_file.h"

namespace heapledger::stream {
namespace {

enum class Target : uint8_t { kNowhere, kCollector, kFile };

constexpr uint64_t kReconnectInterval = 500 * kMillisecond;

size_t send_what_fits();

constinit Target target = Target::kNowhere;
constinit Feed feed HEAPLEDGER_GUARDED_BY(stream_lock){send_what_fits};
constinit Connection connection{hidden::stream};
constinit ModuleFiles module_files HEAPLEDGER_GUARDED_BY(stream_lock){connection};
constinit wire::Process description HEAPLEDGER_GUARDED_BY(stream_lock);
constinit Buffer<wire::ModeSet> mode_history HEAPLEDGER_GUARDED_BY(stream_lock);
constinit uint64_t stream_number HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit bool is_closed HEAPLEDGER_GUARDED_BY(stream_lock) = false;
constinit long last_error HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint64_t connected_us HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint64_t next_attempt_us HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint32_t refusals HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint32_t marks HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit bool made_final_sweep HEAPLEDGER_GUARDED_BY(stream_lock) = false;
constinit bool has_told_refusal HEAPLEDGER_GUARDED_BY(stream_lock) = false;
constinit bool guest_has_asked HEAPLEDGER_GUARDED_BY(stream_lock) = false;

// A handler that ends the process sends records too, so none may run in between.
class HEAPLEDGER_LOCK_FACT(scoped_lockable) Access {
 public:
  Access() HEAPLEDGER_LOCK_FACT(acquire_capability(wiped_at_fork().stream_lock))
      : locked_(wiped_at_fork().stream_lock) {}
  ~Access() HEAPLEDGER_LOCK_FACT(release_capability()) = default;
  explicit operator bool() const { return locked_ && owns_state(); }

 private:
  SignalBlock blocked_;
  Locked locked_;
};

void complain(std::string_view action, std::string_view object, std::string_view reason) {
  Text<1280> message;
  notes::print(
      (message << "heapledger: " << action << " " << object << ": " << reason << "\n").view());
}

wire::ModeSet current_mode(uint64_t since_us) {
  const wire::Mode mode = process.mode;
  return {since_us, mode, mode == wire::Mode::kSample ? options().sample_bytes : 0};
}

HEAPLEDGER_REQUIRES(stream_lock) void start_stream() {
  module_files.start_over();
  compaction::start_over();
  const wire::Hello greeting = {environment::variable(wire::kTokenVariable),
                                !environment::is_supervised()};
  feed.start(stream_number, target == Target::kCollector ? std::optional(greeting) : std::nullopt,
             description, mode_history);
}

// Once, for a process and its forked children.
HEAPLEDGER_REQUIRES(stream_lock) void tell_if_refused() {
  const bool is_barred = last_error == -EACCES || last_error == -EPERM;
  const wire::Refusal refusal = connection.refusal();
  if (target != Target::kCollector || (!is_barred && refusal == wire::Refusal::kNone) ||
      std::exchange(has_told_refusal, true)) {
    return;
  }
  Text<256> reason;
  reason << (is_barred                          ? "no permission to open its socket"
             : refusal == wire::Refusal::kToken ? "HEAPLEDGER_TOKEN is not its token"
             : refusal == wire::Refusal::kLimit ? "it is at a limit, which its log names"
                                                : "its log says why")
         << (options().output.empty()
                 ? ". Unless that changes nothing is saved, since HEAPLEDGER_OUTPUT names no file."
                 : ". Unless that changes, the ledger goes to HEAPLEDGER_OUTPUT at the end.");
  complain("refused by the collector at", environment::variable(wire::kCollectorVariable),
           reason.view());
}

void open_file() {
  const bool has_inherited_file = target == Target::kFile && hidden::stream.checked() >= 0;
  const long error = ledger_file::open();
  target = error == 0 || has_inherited_file ? Target::kFile : Target::kNowhere;
  if (target == Target::kNowhere) complain("cannot write", ledger_file::path(), error_text(error));
}

HEAPLEDGER_REQUIRES(stream_lock) void choose_target() {
  ledger_file::configure();
  const std::string_view text = environment::variable(wire::kCollectorVariable);
  if (const auto address = parse_address(text)) {
    connection.configure(*address);
    target = Target::kCollector;
    last_error = connection.open();
    return;
  }
  if (!text.empty()) {
    complain("writing a file instead of using HEAPLEDGER_COLLECTOR", text,
             "expected unix:PATH of at most 107 bytes, or tcp:HOST:PORT with a host that is "
             "numeric or in /etc/hosts");
  }
  open_file();
}

// A collector that keeps turning us away is asked less and less often, since each try is a replay.
HEAPLEDGER_REQUIRES(stream_lock) void plan_reconnection() {
  constexpr uint32_t kMostDoublings = 6;
  const bool was_refused = clock_us() - connected_us < 2 * kSecond;
  refusals = was_refused ? std::min(refusals + 1, kMostDoublings + 1) : 0;
  next_attempt_us = clock_us() + (kReconnectInterval << refusals) / 2;
}

HEAPLEDGER_REQUIRES(stream_lock) size_t send_what_fits() {
  while (!feed.outbox.unsent().empty() && (target == Target::kFile || connection.is_open())) {
    const long sent = target == Target::kFile ? ledger_file::append(feed.outbox.unsent())
                                              : connection.send(feed.outbox.unsent());
    if (sent == 0) return feed.outbox.size();
    if (sent > 0) {
      feed.outbox.mark_sent(static_cast<size_t>(sent));
      continue;
    }
    last_error = sent;
    plan_reconnection();
    if (target == Target::kFile) {
      complain("stopped writing", ledger_file::path(), error_text(sent));
      target = Target::kNowhere;
    }
  }
  return 0;
}

HEAPLEDGER_REQUIRES(stream_lock) bool is_writable(bool reconnect_now) {
  if (target != Target::kCollector || connection.is_open()) return target != Target::kNowhere;
  if (!reconnect_now && clock_us() < next_attempt_us) return false;
  last_error = connection.open();
  next_attempt_us = clock_us() + kReconnectInterval;
  if (last_error != 0) return false;
  connected_us = clock_us();
  start_stream();
  send_what_fits();
  module_files.pass_cgroups();
  module_files.pass_all_at_risk();
  return connection.is_open();
}

HEAPLEDGER_REQUIRES(stream_lock) bool send_all(uint64_t patience_us) {
  if (send_what_fits() != 0 && connection.hand_over(feed.outbox.unsent()))
    feed.outbox.mark_sent(feed.outbox.size());
  if (!connection.send_all(send_what_fits, patience_us)) last_error = -ETIMEDOUT;
  return feed.outbox.size() == 0;
}

HEAPLEDGER_REQUIRES(stream_lock) size_t update_own(const std::optional<resident::Account>& memory) {
  tell_if_refused();
  if (!is_writable(false)) return 0;
  if (connection.is_being_read()) module_files.pass_postponed();
  if (const size_t left = send_what_fits()) return left;
  feed.encoder.put_news();
  // A file that cannot be compacted gets ever fewer moments instead.
  const bool is_too_soon = target == Target::kFile &&
                           !compaction::compact_if_due(stream_number, feed.peak_ticks_us()) &&
                           elapsed_us() - feed.last_tick_us() < elapsed_us() / compaction::kMoments;
  if (!is_too_soon) feed.put_update(memory);
  return send_what_fits();
}

// Those that can take a moment beyond the regular ones.
HEAPLEDGER_REQUIRES(stream_lock) void for_each_attentive_feed(FunctionRef<void(Feed&)> visit) {
  const bool is_open = target == Target::kFile || has_collector();
  for (Feed* each : {guest::feed(), is_open ? &feed : nullptr}) {
    if (each != nullptr && !is_closed && !each->is_far_behind()) visit(*each);
  }
}

void close_files_of_measurement() {
  for (auto* file : {&hidden::process_status, &hidden::memory_map, &hidden::memory_sizes})
    file->close();
}

// `heapledger run` exists to get this, so it is worth waiting for. A service's exit is not.
uint64_t patience_at_end() {
  return environment::is_supervised() ? 10 * kSecond : 250 * kMillisecond;
}

HEAPLEDGER_REQUIRES(stream_lock) bool will_be_read() {
  if (target != Target::kCollector || environment::is_supervised() ||
      connection.is_accepted(patience_at_end())) {
    return true;
  }
  last_error = connection.is_open() ? -ETIMEDOUT : -ECONNRESET;
  return false;
}

HEAPLEDGER_REQUIRES(stream_lock) bool deliver(const LastWords& words) {
  // A second try, for a connection that turns out to have been dead, or a queue that was full.
  const uint64_t start = clock_us();
  for (int tries = 0;
       tries < 2 || (last_error == -EAGAIN && clock_us() - start < patience_at_end()); ++tries) {
    if (is_writable(true)) {
      module_files.pass_postponed();
      feed.put_last_words(words);
      if (send_all(patience_at_end()) && will_be_read()) return true;
      if (last_error == -ETIMEDOUT) return false;
    } else if (last_error == -EAGAIN) {
      sleep_us(kMillisecond);
    }
  }
  return false;
}

HEAPLEDGER_REQUIRES(stream_lock) void describe_process(wire::Origin origin) {
  description = {.pid = static_cast<uint32_t>(process_id()),
                 .parent_pid = static_cast<uint32_t>(kernel(SYS_getppid)),
                 .forked_from = stream_number,
                 .start_unix_us = clock_us(CLOCK_REALTIME),
                 .mode = process.mode,
                 .max_frames = options().max_frames,
                 .elf_machine = arch::kElfMachine,
                 .allocator = mimalloc::can_free() ? "mimalloc" : program_allocator::name(),
                 .command = environment::command(),
                 .origin = origin,
                 .glibc_version = gnu_get_libc_version()};
  // The parent may have been changing this.
  mode_history = {};
  if (description.mode == wire::Mode::kSample) mode_history.push_back(current_mode(0));
}

void open_own_memory() {
  if (sandbox::has_inherited_filter()) hidden::memory.adopt(File("/proc/self/mem"));
  copy_through(hidden::memory.number());
}

}  // namespace

void open() {
  const SignalBlock blocked;
  const Locked locked(wiped_at_fork().stream_lock);
  describe_process(process.generation == 0 ? origin::find() : description.origin);
  stream_number = random_word() | 1;
  is_closed = false;
  marks = 0;
  // The parent may have been changing these.
  std::construct_at(&feed, send_what_fits);
  module_files = ModuleFiles(connection);
  guest::forget();
  hidden::leash.close();
  close_files_of_measurement();
  hidden::memory.close();
  if (process.generation == 0) {
    choose_target();
  } else if (target == Target::kCollector) {
    last_error = connection.open_in_child();
    if (last_error == -EMFILE) {
      const DescriptorLimitLift lift;
      last_error = connection.open_in_child();
    }
  } else if (target == Target::kFile) {
    open_file();
  }
  hidden::process_status.adopt(File("/proc/self/stat"));
  if (options().timer_thread && mincore_tells_the_truth()) {
    hidden::memory_map.adopt(File("/proc/self/maps"));
    hidden::memory_sizes.adopt(File("/proc/self/statm"));
  }
  open_own_memory();
  start_stream();
  if (target != Target::kNowhere) send_what_fits();
  module_files.pass_cgroups();
  tell_if_refused();
}

void prepare_late(const File& stat, const File& maps, const File& statm) {
  const Locked locked(wiped_at_fork().stream_lock);
  describe_process(origin::as_named());
  description.is_joined_late = true;
  std::array<char, 128> scratch;
  const std::string_view pages = read_start(statm.descriptor(), scratch);
  description.older_resident_bytes =
      (number_in_field(pages, 1) - number_in_field(pages, 2)) * page_size();
  hidden::process_status.adopt(stat);
  if (mincore_tells_the_truth()) {
    hidden::memory_map.adopt(maps);
    hidden::memory_sizes.adopt(statm);
  }
  open_own_memory();
}

long admit_guest(const File& socket, const File& leash, std::string_view token, bool wants_files) {
  const Access access;
  if (!access || is_closed) return -ESRCH;
  if (hidden::leash.number() >= 0) return -EBUSY;
  long error = hidden::leash.adopt(leash);
  if (error == 0) {
    error = guest::open(socket, token, description, mode_history,
                        target != Target::kNowhere ? &feed.encoder : nullptr);
  }
  if (error != 0) hidden::leash.close();
  if (error == 0 && wants_files) guest::module_files().postpone_all_at_risk();
  return error;
}

Leash look_at_leash() {
  if (hidden::leash.number() < 0) return Leash::kNone;
  const Access access;
  if (!access) return Leash::kHeld;
  char byte = 0;
  const long got = kernel(SYS_recvfrom, hidden::leash.checked(), &byte, 1, MSG_DONTWAIT | MSG_PEEK,
                          nullptr, nullptr);
  if (got > 0) return Leash::kPulled;
  return got == -EAGAIN && guest::feed() != nullptr ? Leash::kHeld : Leash::kDropped;
}

void dismiss_guest(const LastWords& words, const wire::Note& note) {
  const Access access;
  if (!access) return;
  if (!note.text.empty() && has_guest()) guest::feed()->outbox.put(note);
  if (!is_closed) guest::send_last_words(words);
  guest::close();
  hidden::leash.close();
}

bool has_collector() { return target == Target::kCollector && connection.is_open(); }
bool has_guest() { return guest::feed() != nullptr; }
std::string_view file_path() { return target == Target::kFile ? ledger_file::path() : ""; }

size_t update(const std::optional<resident::Account>& memory) {
  const Access access;
  return access && !is_closed ? update_own(memory) + guest::update(memory) : 0;
}

size_t send_backlog() {
  const Access access;
  return access && !is_closed ? send_what_fits() + guest::send_what_fits() : 0;
}

void mark_peak(uint32_t heap) {
  if (const Access access; access)
    for_each_attentive_feed([&](Feed& each) { each.put_peak(heap); });
}

uint64_t mark_moment(std::string_view name) {
  const Access access;
  uint64_t time_us = elapsed_us();
  if (!access) return time_us;
  if (marks == wire::kMostMarks) {
    notes::add(wire::NoteKind::kOther, "Only the first 16,384 marks were recorded.");
    return time_us;
  }
  ++marks;
  for_each_attentive_feed([&](Feed& each) {
    each.put_state(std::nullopt, time_us);
    time_us = each.last_tick_us();
    each.outbox.put(wire::Mark{time_us, name});
  });
  return time_us;
}

void record_scan(const ScanResult& scan) {
  if (const Access access; access)
    for_each_attentive_feed([&](Feed& each) { each.put_state(scan); });
}

std::optional<wire::Request> next_request() {
  if (!has_collector() && !has_guest()) return std::nullopt;
  const Access access;
  if (!access || is_closed) return std::nullopt;
  // A collector that does not read its answers gets no more.
  const bool was_open = connection.is_open();
  const auto request = feed.is_far_behind() ? std::nullopt : connection.receive();
  if (was_open && !connection.is_open()) plan_reconnection();
  guest_has_asked = !request && has_guest() && !guest::feed()->is_far_behind();
  return guest_has_asked ? guest::connection().receive() : request;
}

void answer(const wire::Reply& reply, std::optional<ScanResult> scan) {
  const Access access;
  if (!access || is_closed || !(guest_has_asked ? has_guest() : has_collector())) return;
  Feed& asker = guest_has_asked ? *guest::feed() : feed;
  asker.put_state(scan);
  asker.outbox.put(reply);
  guest_has_asked ? guest::send_what_fits() : send_what_fits();
}

void mode_changed() {
  const Access access;
  if (!access || is_closed) return;
  mode_history.push_back(current_mode(elapsed_us()));
  for (Feed* each : {guest::feed(), target == Target::kFile || has_collector() ? &feed : nullptr}) {
    if (each == nullptr || mode_history.empty()) continue;
    each->outbox.put(mode_history.back());
    each->encoder.put_news();
  }
}

void pass_module_file(uint32_t module, bool may_be_overwritten) {
  if (!connection.can_pass_descriptors() && !has_guest()) return;
  const Access access;
  if (!access || is_closed) return;
  module_files.pass_if_at_risk(module, may_be_overwritten);
  guest::module_files().pass_if_at_risk(module, may_be_overwritten);
}

void stop_measuring() {
  const Access access;
  if (!access) return;
  measure_resident_bytes();
  close_files_of_measurement();
}

void close(const LastWords& words) {
  const Access access;
  if (!access) return;
  if (std::exchange(is_closed, true)) {
    wire::End changed = words.end;
    changed.made_final_sweep |= made_final_sweep;
    feed.outbox.put(changed);
    send_all(patience_at_end());
    return;
  }
  made_final_sweep = words.end.made_final_sweep;
  guest::send_last_words(words);
  if (deliver(words) || target != Target::kCollector) return;
  if (process.generation != 0) family::count_unrecorded_member();
  if (environment::is_supervised()) return;
  tell_if_refused();
  if (options().output.empty()) {
    if (connection.refusal() != wire::Refusal::kNone || last_error == -EACCES) return;
    complain(
        last_error == -ETIMEDOUT
            ? "the last figures may be lost, and HEAPLEDGER_OUTPUT names no file to stand in for"
            : "nothing was saved, and HEAPLEDGER_OUTPUT names no file to stand in for",
        environment::variable(wire::kCollectorVariable), error_text(last_error));
    return;
  }
  open_file();
  start_stream();
  deliver(words);
}

void reopen() {
  const Access access;
  if (!access || !std::exchange(is_closed, false)) return;
  feed.outbox.put(wire::End{});
  if (has_guest()) guest::feed()->outbox.put(wire::End{});
  send_what_fits();
}

}  // namespace heapledger::stream
