#include "collector/session/session.h"

#include <absl/strings/str_cat.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

namespace heapledger::session {

void set_ending(ledger::Process& process, int wait_status) {
  const bool was_signalled = WIFSIGNALED(wait_status);
  process.ending = was_signalled ? wire::Ending::kSignal : wire::Ending::kExit;
  process.status = was_signalled ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
  if (!was_signalled || process.status != SIGKILL)
    process.outside.memory_kill = ledger::MemoryKill::kNo;
}

Session::Session(server::Client client, uint64_t serial, Terms terms,
                 std::shared_ptr<KeptBinaries> binaries)
    : client_(std::move(client)),
      serial_(serial),
      is_descendant_(terms.is_descendant),
      state_{ledger::ProcessDecoder(
          client_.stream, {.max_sites = terms.max_sites,
                           .max_detail_bytes = terms.max_detail_bytes,
                           .may_start_over = false,
                           .on_reply = [this](const wire::Reply& reply) { take_reply(reply); }})},
      binaries_(std::move(binaries)) {}

uint32_t Session::shown_pid() {
  const std::lock_guard lock(mutex_);
  return state_.shown_pid();
}

bool Session::is_connected() {
  const std::lock_guard lock(mutex_);
  return connected_;
}

bool Session::has_started() {
  const std::lock_guard lock(mutex_);
  return state_.decoder.starts() != 0;
}

size_t Session::footprint() {
  const std::lock_guard lock(mutex_);
  return state_.decoder.footprint();
}

os::Descriptor Session::open_binary(const ledger::Module& module) {
  const std::lock_guard lock(mutex_);
  return os::Descriptor(binaries_->open(module));
}

void Session::encode(ledger::ChunkWriter& writer) {
  const std::lock_guard lock(mutex_);
  state_.decoder.encode(writer);
}

ledger::Process Session::snapshot() {
  const std::lock_guard lock(mutex_);
  return copy_as_snapshot();
}

ledger::Process Session::copy_as_snapshot() {
  ledger::Process process = state_.decoder.settled_process();
  if (connected_ && process.ending == wire::Ending::kLost) process.ending = wire::Ending::kRunning;
  process.is_snapshot = process.ending == wire::Ending::kRunning;
  return process;
}

absl::StatusOr<Session::Outcome> Session::ask(wire::Request request,
                                              std::chrono::milliseconds patience) {
  // So few always fit in the socket, and so are never sent in part.
  constexpr uint32_t kMostUnanswered = 128;
  std::unique_lock lock(mutex_);
  const absl::Status gone = absl::UnavailableError("it left before it answered");
  if (!connected_) return gone;
  if (requests_sent_ - last_reply_ >= kMostUnanswered) {
    return absl::ResourceExhaustedError("it has yet to answer many earlier requests");
  }
  request.number = ++requests_sent_;
  if (request.action == wire::Action::kScan && state_.limit_watch.has_cgroup())
    request.spare_mib = static_cast<uint32_t>(state_.limit_watch.spare_bytes() >> 20);
  if (send(client_.socket, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) !=
      sizeof request) {
    return gone;
  }
  Question& question = questions_[request.number];
  question.wants_process = request.action != wire::Action::kSetMode;
  answered_.wait_for(lock, patience, [&] { return question.answer || !connected_; });
  std::optional<absl::StatusOr<Outcome>> answer = std::move(question.answer);
  questions_.erase(request.number);
  if (answer) return *std::move(answer);
  return connected_ ? absl::DeadlineExceededError("it did not answer in time") : gone;
}

void Session::take_reply(const wire::Reply& reply) {
  last_reply_ = std::clamp(reply.request, last_reply_, requests_sent_);
  const auto found = questions_.find(reply.request);
  if (found == questions_.end() || found->second.answer) return;
  Question& question = found->second;
  if (!reply.refusal.empty()) {
    question.answer = absl::FailedPreconditionError(std::string(reply.refusal));
  } else {
    question.answer = Outcome{
        reply.paused_us, question.wants_process ? std::optional(copy_as_snapshot()) : std::nullopt};
  }
  answered_.notify_all();
}

absl::Status Session::apply(const ledger::Chunk& chunk, BinaryPool& pool) {
  const std::lock_guard lock(mutex_);
  const ledger::Process& process = state_.decoder.process();
  const bool is_first = state_.decoder.starts() == 0;
  const size_t known_modules = process.modules.size();
  absl::Status status = state_.decoder.apply(chunk.payload);
  if (state_.decoder.starts() == 0) {
    status.Update(absl::InvalidArgumentError("it did not start with Process"));
    return status;
  }
  state_.last_heard = os::Clock::now();
  if (is_first) {
    const auto claimed = static_cast<pid_t>(process.pid);
    const bool is_proven = client_.tcp_inode != 0 && os::holds_socket(claimed, client_.tcp_inode);
    state_.pid = is_proven ? claimed : client_.pid;
    if (state_.pid != 0 && !is_descendant_) kernel_view_ = os::OtherProcess(state_.pid);
    look_from_outside();
  }
  state_.limit_watch.update(state_.decoder.outside().limit);
  // The paths of a process on another host mean nothing here.
  if (state_.pid != 0 && process.modules.size() > known_modules) {
    keep_binaries(std::span(process.modules).subspan(known_modules), pool);
  }
  if (state_.pid != 0) device_rests_.update(state_.decoder, state_.pid);
  return status;
}

void Session::look_from_outside() {
  ledger::SeenOutside& seen = state_.decoder.outside();
  seen = {.pid = static_cast<uint32_t>(state_.pid), .cgroups = {}, .limit = {}};
  if (state_.pid == 0) return;
  const std::string pid = std::to_string(state_.pid);
  seen.cgroups = os::cgroup_membership(pid);
  state_.limit_watch.follow(os::Cgroup(seen.cgroups));
  // A process that was joined late makes no system calls to find these.
  ledger::Origin& origin = state_.decoder.origin();
  if (utsname system{}; origin.host.empty() && uname(&system) == 0) {
    std::error_code error;
    origin.folder = std::filesystem::read_symlink("/proc/" + pid + "/cwd", error).filename();
    origin.host = system.nodename;
  }
}

void Session::take_file(wire::Passed what, os::Descriptor file, BinaryPool& pool) {
  const std::lock_guard lock(mutex_);
  if (what == wire::Passed::kBinary) {
    binaries_->keep_passed(std::move(file), pool);
  } else if (what == wire::Passed::kCgroups && !state_.limit_watch.has_cgroup()) {
    // Our own view is the better, as it has the limits above a container's too.
    state_.limit_watch.follow(os::Cgroup(state_.decoder.origin().cgroups, std::move(file)));
  }
}

void Session::keep_binaries(std::span<const ledger::Module> modules, BinaryPool& pool) {
  if (is_descendant_) {
    for (const ledger::Module& module : modules)
      binaries_->keep_announced(module, state_.pid, pool);
    return;
  }
  // The event loop waits meanwhile, so one that announces modules without end gets a small share.
  const auto start = os::Clock::now();
  if (time_on_binaries_ > std::chrono::milliseconds(500) + (start - connected_at_) / 100) return;
  binaries_->keep_mapped(modules, state_.pid, pool);
  time_on_binaries_ += os::Clock::now() - start;
}

void Session::disconnect(const absl::Status& why, bool collector_is_stopping) {
  const std::lock_guard lock(mutex_);
  connected_ = false;
  answered_.notify_all();
  ledger::Process& process = state_.decoder.settled_process();
  if (process.ending == wire::Ending::kLost || process.ending == wire::Ending::kRunning) {
    process.ending = collector_is_stopping ? wire::Ending::kRunning : wire::Ending::kLost;
  }
  if (!why.ok()) {
    process.notes.push_back(
        {wire::NoteKind::kBlindSpot,
         absl::StrCat("The rest of this process is missing, because the collector refused its "
                      "stream: ",
                      why.message(), ".")});
  } else if (process.ending == wire::Ending::kLost) {
    process.outside.memory_kill = state_.limit_watch.was_killed();
    if (is_descendant_) return;
    // Older kernels forget once the parent has looked, so this cannot be left for later.
    const std::optional<int> status = kernel_view_.wait_status({});
    if (status) take_wait_status(*status);
    may_have_died_ = !status;
  }
}

void Session::take_wait_status(int status) {
  ledger::Process& process = state_.decoder.settled_process();
  set_ending(process, status);
  if (process.ending != wire::Ending::kExit ||
      !(has_unfinished_chunk_ || state_.decoder.is_mid_update()))
    return;
  process.ending = wire::Ending::kLost;
  process.notes.push_back(
      {wire::NoteKind::kOther, "The process exited before the collector had its last figures."});
}

void Session::settle_ending() {
  if (!std::exchange(may_have_died_, false)) return;
  const std::optional<int> status = kernel_view_.wait_status(std::chrono::milliseconds(200));
  const std::lock_guard lock(mutex_);
  ledger::Process& process = state_.decoder.settled_process();
  if (status) return take_wait_status(*status);
  if (process.outside.memory_kill == ledger::MemoryKill::kYes) return set_ending(process, SIGKILL);
  process.notes.push_back({wire::NoteKind::kOther, std::string(kSilentEndNote)});
}

ledger::Process Session::final_record() {
  settle_ending();
  ledger::Process process = snapshot();
  process.is_snapshot = false;
  return process;
}

}  // namespace heapledger::session
