#include "interposer/transport/stream.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/platform/mincore.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/platform/sandbox.h"
#include "interposer/process/environment.h"
#include "interposer/process/family.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/threads/thread.h"
#include "interposer/transport/compaction.h"
#include "interposer/transport/connection.h"
#include "interposer/transport/encoder.h"
#include "interposer/transport/hidden_descriptor.h"
#include "interposer/transport/ledger_file.h"
#include "interposer/transport/module_file.h"

namespace heapledger::stream {
namespace {

enum class Target : uint8_t { kNowhere, kCollector, kFile };

constexpr uint64_t kReconnectInterval = 500 * kMillisecond;
constexpr uint64_t kQuietTickInterval = 500 * kMillisecond;
constexpr size_t kLargestBacklog = size_t{4} << 20;

size_t send_what_fits();

constinit Target target = Target::kNowhere;
constinit Outbox outbox HEAPLEDGER_GUARDED_BY(stream_lock){send_what_fits};
constinit Encoder encoder HEAPLEDGER_GUARDED_BY(stream_lock){outbox};
constinit wire::Process description HEAPLEDGER_GUARDED_BY(stream_lock);
constinit Buffer<wire::ModeSet> mode_history HEAPLEDGER_GUARDED_BY(stream_lock);
constinit uint64_t stream_number HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit bool is_closed HEAPLEDGER_GUARDED_BY(stream_lock) = false;
constinit long last_error HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint64_t connected_us HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint64_t next_attempt_us HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint32_t refusals HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint64_t last_tick_us HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit std::array<uint64_t, heaps::kMost + 1> peak_ticks_us
    HEAPLEDGER_GUARDED_BY(stream_lock){};  // By heap, and first that of resident memory.
constinit uint64_t resident_bytes HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit std::array<wire::Amount, heaps::kMost + 1> sent_peaks
    HEAPLEDGER_GUARDED_BY(stream_lock){};
constinit uint64_t resident_peak HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit uint32_t marks HEAPLEDGER_GUARDED_BY(stream_lock) = 0;
constinit bool made_final_sweep HEAPLEDGER_GUARDED_BY(stream_lock) = false;

// A handler that ends the process sends records too, so none may run in between.
class HEAPLEDGER_LOCK_FACT(scoped_lockable) Access {
 public:
  Access() HEAPLEDGER_LOCK_FACT(acquire_capability(wiped_at_fork().stream_lock))
      : locked_(wiped_at_fork().stream_lock) {}
  ~Access() HEAPLEDGER_LOCK_FACT(release_capability()) = default;
  explicit operator bool() const { return locked_ && target != Target::kNowhere && owns_state(); }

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
  sent_peaks = {};
  outbox.start(stream_number, target == Target::kCollector);
  encoder.start_over();
  module_file::start_over();
  compaction::start_over();
  if (target == Target::kCollector) {
    outbox.put(wire::Hello{environment::variable(wire::kTokenVariable)});
  }
  outbox.put(description);
  for (const wire::ModeSet& change : mode_history) outbox.put(change);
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
    connection::configure(*address);
    target = Target::kCollector;
    last_error = connection::open();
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
  while (!outbox.unsent().empty() && (target == Target::kFile || connection::is_open())) {
    const long sent = target == Target::kFile ? ledger_file::append(outbox.unsent())
                                              : connection::send(outbox.unsent());
    if (sent == 0) return outbox.size();
    if (sent > 0) {
      outbox.mark_sent(static_cast<size_t>(sent));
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

HEAPLEDGER_REQUIRES(stream_lock) void start_replay() {
  start_stream();
  encoder.put_news();
  send_what_fits();
  for (uint32_t module = 1; module <= modules::count(); ++module) {
    if (connection::can_pass_descriptors() && module_file::is_at_risk(module)) {
      module_file::pass(module, false);
    }
  }
}

HEAPLEDGER_REQUIRES(stream_lock) bool is_writable(bool reconnect_now) {
  if (target != Target::kCollector || connection::is_open()) return target != Target::kNowhere;
  if (!reconnect_now && clock_us() < next_attempt_us) return false;
  last_error = connection::open();
  next_attempt_us = clock_us() + kReconnectInterval;
  if (last_error != 0) return false;
  connected_us = clock_us();
  start_replay();
  return connection::is_open();
}

// Gives up when the collector has taken nothing for that long.
HEAPLEDGER_REQUIRES(stream_lock) bool send_all(uint64_t patience_us) {
  uint64_t last_progress = clock_us();
  for (size_t left = send_what_fits(); left != 0;) {
    if (clock_us() - last_progress > patience_us) {
      last_error = -ETIMEDOUT;
      return false;
    }
    pollfd socket = {hidden::stream.number(), POLLOUT, 0};
    timespec slice = to_timespec(20 * kMillisecond);
    if (kernel(SYS_ppoll, &socket, 1, &slice, nullptr, 0) < 0) sleep_us(kMillisecond);
    const size_t before = std::exchange(left, send_what_fits());
    if (left == before) continue;
    last_progress = clock_us();
    // A collector that is reading can be left to take the rest after the program has gone.
    connection::enlarge_buffer();
  }
  return outbox.size() == 0;
}

HEAPLEDGER_REQUIRES(stream_lock) void measure_resident() {
  const uint64_t bytes = read_process_status(hidden::process_status.checked()).resident_bytes;
  if (bytes != 0) resident_bytes = bytes;
}

HEAPLEDGER_REQUIRES(stream_lock) void put_tick(uint64_t time_us = elapsed_us()) {
  const wire::Tick tick = {std::max(time_us, last_tick_us), resident_bytes};
  for (uint32_t heap = 1; heap <= encoder.heaps_sent(); ++heap) {
    const wire::Amount peak = heap == wire::kMallocHeap ? threads::peak() : heaps::peak(heap);
    if (std::exchange(sent_peaks[heap], peak) != peak) outbox.put(wire::Peak{heap, peak});
  }
  outbox.put(tick);
  last_tick_us = tick.time_us;
  if (resident_bytes > resident_peak)
    std::tie(resident_peak, peak_ticks_us[0]) = std::pair(resident_bytes, tick.time_us);
}

HEAPLEDGER_REQUIRES(stream_lock)
void put_state(const std::optional<ScanResult>& scan, uint64_t time_us = elapsed_us()) {
  encoder.put_news();
  if (scan) {
    encoder.put_scanned_counters(scan->by_site);
  } else {
    encoder.put_counters();
  }
  measure_resident();
  put_tick(time_us);
  if (scan) {
    encoder.put_classes(scan->by_site);
    outbox.put(wire::Scan{scan->duration_us});
  }
}

HEAPLEDGER_REQUIRES(stream_lock) bool takes_extra_moment() {
  return !is_closed && outbox.size() <= kLargestBacklog &&
         (target != Target::kCollector || connection::is_open());
}

HEAPLEDGER_REQUIRES(stream_lock) void put_ending(const Ending& ending) {
  put_state(ending.scan, ending.time_us);
  if (ending.memory) encoder.put_memory(*ending.memory);
  outbox.put(ending.end);
}

void close_files_of_measurement() {
  for (auto* file : {&hidden::process_status, &hidden::memory_map, &hidden::memory_sizes})
    file->close();
}

// `heapledger run` exists to get this, so it is worth waiting for. A service's exit is not.
uint64_t patience_at_end() {
  return environment::is_supervised() ? 10 * kSecond : 250 * kMillisecond;
}

HEAPLEDGER_REQUIRES(stream_lock) bool deliver(const Ending& ending) {
  // A second try, for a connection that turns out to have been dead, or a queue that was full.
  const uint64_t start = clock_us();
  for (int tries = 0;
       tries < 2 || (last_error == -EAGAIN && clock_us() - start < patience_at_end()); ++tries) {
    if (is_writable(true)) {
      module_file::pass_postponed();
      put_ending(ending);
      if (send_all(patience_at_end())) return true;
      if (last_error == -ETIMEDOUT) return false;
    } else if (last_error == -EAGAIN) {
      sleep_us(kMillisecond);
    }
  }
  return false;
}

}  // namespace

void open() {
  const SignalBlock blocked;
  const Locked locked(wiped_at_fork().stream_lock);
  description = {.pid = static_cast<uint32_t>(process_id()),
                 .parent_pid = static_cast<uint32_t>(kernel(SYS_getppid)),
                 .forked_from = stream_number,
                 .start_unix_us = clock_us(CLOCK_REALTIME),
                 .mode = process.mode,
                 .max_frames = options().max_frames,
                 .elf_machine = arch::kElfMachine,
                 .allocator = mimalloc::can_free() ? "mimalloc" : program_allocator::name(),
                 .command = environment::command()};
  stream_number = random_word() | 1;
  is_closed = false;
  last_tick_us = 0;
  peak_ticks_us = {};
  resident_peak = 0;
  marks = 0;
  // The parent may have been changing these.
  outbox = Outbox(send_what_fits);
  mode_history = {};
  if (description.mode == wire::Mode::kSample) mode_history.push_back(current_mode(0));
  encoder = Encoder(outbox);
  close_files_of_measurement();
  hidden::memory.close();
  if (process.generation == 0) {
    choose_target();
  } else if (target == Target::kCollector) {
    last_error = connection::open_in_child();
    if (last_error == -EMFILE) {
      const DescriptorLimitLift lift;
      last_error = connection::open_in_child();
    }
  } else if (target == Target::kFile) {
    open_file();
  }
  hidden::process_status.adopt(File("/proc/self/stat"));
  if (options().timer_thread && mincore_tells_the_truth()) {
    hidden::memory_map.adopt(File("/proc/self/maps"));
    hidden::memory_sizes.adopt(File("/proc/self/statm"));
  }
  if (sandbox::has_inherited_filter()) hidden::memory.adopt(File("/proc/self/mem"));
  copy_through(hidden::memory.number());
  start_stream();
  encoder.put_news();
  if (target != Target::kNowhere) send_what_fits();
}

bool has_collector() { return target == Target::kCollector && connection::is_open(); }
std::string_view file_path() { return target == Target::kFile ? ledger_file::path() : ""; }

size_t update(const std::optional<resident::Account>& memory) {
  const Access access;
  if (!access || is_closed || !is_writable(false)) return 0;
  if (connection::is_being_read()) module_file::pass_postponed();
  if (const size_t left = send_what_fits()) return left;
  encoder.put_news();
  // A file that cannot be compacted gets ever fewer moments instead.
  const bool is_too_soon = target == Target::kFile &&
                           !compaction::compact_if_due(stream_number, peak_ticks_us) &&
                           elapsed_us() - last_tick_us < elapsed_us() / compaction::kMoments;
  if (!is_too_soon &&
      (encoder.put_counters() || memory || elapsed_us() - last_tick_us >= kQuietTickInterval)) {
    measure_resident();
    put_tick();
    if (memory) encoder.put_memory(*memory);
  }
  return send_what_fits();
}

size_t send_backlog() {
  const Access access;
  return access && !is_closed ? send_what_fits() : 0;
}

void mark_peak(uint32_t heap) {
  const Access access;
  if (!access || !takes_extra_moment()) return;
  if (threads::bytes_in_use() > resident_bytes / 4 || resident_bytes == 0 ||
      heap != wire::kMallocHeap)
    measure_resident();
  encoder.put_counters();
  put_tick();
  peak_ticks_us[heap] = last_tick_us;
}

uint64_t mark_moment(std::string_view name) {
  const Access access;
  if (!access || !takes_extra_moment()) return elapsed_us();
  if (marks == wire::kMostMarks) {
    notes::add(wire::NoteKind::kOther, "Only the first 16,384 marks were recorded.");
    return elapsed_us();
  }
  ++marks;
  put_state(std::nullopt);
  outbox.put(wire::Mark{last_tick_us, name});
  return last_tick_us;
}

void record_scan(const ScanResult& scan) {
  const Access access;
  if (access && takes_extra_moment()) put_state(scan);
}

std::optional<wire::Request> next_request() {
  if (!has_collector()) return std::nullopt;
  const Access access;
  // A collector that does not read its answers gets no more.
  if (!access || is_closed || outbox.size() > kLargestBacklog) return std::nullopt;
  return connection::receive();
}

void answer(const wire::Reply& reply, std::optional<ScanResult> scan) {
  const Access access;
  if (!access || is_closed || !has_collector()) return;
  put_state(scan);
  outbox.put(reply);
  send_what_fits();
}

void mode_changed() {
  const Access access;
  if (!access || is_closed) return;
  mode_history.push_back(current_mode(elapsed_us()));
  if (!has_collector() || mode_history.empty()) return;
  outbox.put(mode_history.back());
  encoder.put_news();
}

void pass_module_file(uint32_t module, bool may_be_overwritten) {
  if (!connection::can_pass_descriptors()) return;
  const Access access;
  if (access && !is_closed && module_file::is_at_risk(module))
    module_file::pass(module, may_be_overwritten);
}

void stop_measuring() {
  const Access access;
  if (!access) return;
  measure_resident();
  close_files_of_measurement();
}

void close(const Ending& ending) {
  const Access access;
  if (!access) return;
  if (std::exchange(is_closed, true)) {
    wire::End changed = ending.end;
    changed.made_final_sweep |= made_final_sweep;
    outbox.put(changed);
    send_all(patience_at_end());
    return;
  }
  made_final_sweep = ending.end.made_final_sweep;
  if (deliver(ending) || target != Target::kCollector) return;
  if (process.generation != 0) family::count_unrecorded_member();
  if (environment::is_supervised()) return;
  if (options().output.empty()) {
    complain("nothing was saved, and HEAPLEDGER_OUTPUT names no file to stand in for",
             environment::variable(wire::kCollectorVariable), error_text(last_error));
    return;
  }
  open_file();
  start_stream();
  deliver(ending);
}

void reopen() {
  const Access access;
  if (!access || !std::exchange(is_closed, false)) return;
  outbox.put(wire::End{});
  send_what_fits();
}

}  // namespace heapledger::stream
