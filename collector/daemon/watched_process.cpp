#include "collector/daemon/watched_process.h"

#include <sys/socket.h>

#include "collector/server/recording.h"

namespace heapledger::daemon {
namespace {

// In a server that runs for days, every busy site comes to have a sample for every moment.
constexpr size_t kMostDetailBytes = 256 << 10;

}  // namespace

WatchedProcess::WatchedProcess(server::Client client, uint64_t serial, size_t max_sites)
    : client_(std::move(client)),
      serial_(serial),
      state_{ledger::ProcessDecoder(
          client_.stream, {.max_sites = max_sites,
                           .max_detail_bytes = kMostDetailBytes,
                           .may_start_over = false,
                           .on_reply = [this](const wire::Reply& reply) { take_reply(reply); }})} {}

uint32_t WatchedProcess::shown_pid() {
  const std::lock_guard lock(mutex_);
  return state_.shown_pid();
}

ledger::Process WatchedProcess::snapshot() {
  const std::lock_guard lock(mutex_);
  return copy_as_snapshot();
}

ledger::Process WatchedProcess::copy_as_snapshot() {
  ledger::Process process = state_.decoder.settled_process();
  if (connected_ && process.ending == wire::Ending::kLost) process.ending = wire::Ending::kRunning;
  process.is_snapshot = process.ending == wire::Ending::kRunning;
  return process;
}

absl::StatusOr<WatchedProcess::Outcome> WatchedProcess::ask(wire::Request request,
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

void WatchedProcess::take_reply(const wire::Reply& reply) {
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

absl::Status WatchedProcess::apply(const ledger::Chunk& chunk, server::BinaryPool& pool) {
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
    if (state_.pid != 0) kernel_view_ = os::OtherProcess(state_.pid);
  }
  if (state_.pid != 0 && process.modules.size() > known_modules) {
    keep_binaries(std::span(process.modules).subspan(known_modules), pool);
  }
  return status;
}

// The event loop waits for this, so one that announces modules without end gets a small share of
// it.
void WatchedProcess::keep_binaries(std::span<const ledger::Module> modules,
                                   server::BinaryPool& pool) {
  const auto start = os::Clock::now();
  if (time_on_binaries_ > std::chrono::milliseconds(500) + (start - connected_at_) / 100) return;
  state_.binaries.keep_mapped(modules, state_.pid, pool);
  time_on_binaries_ += os::Clock::now() - start;
}

void WatchedProcess::disconnect(const absl::Status& why, bool collector_is_stopping) {
  const std::lock_guard lock(mutex_);
  connected_ = false;
  answered_.notify_all();
  ledger::Process& process = state_.decoder.settled_process();
  server::close_account(process, collector_is_stopping, why);
  if (process.ending != wire::Ending::kLost || !why.ok()) return;
  // Older kernels forget once the parent has looked, so this cannot be left for later.
  const std::optional<int> status = kernel_view_.wait_status({});
  if (status) server::set_ending(process, *status);
  may_have_died_ = !status;
}

ledger::Process WatchedProcess::final_record() {
  ledger::Process process = snapshot();
  process.is_snapshot = false;
  if (!may_have_died_) return process;
  if (const std::optional<int> status = kernel_view_.wait_status(std::chrono::milliseconds(200))) {
    server::set_ending(process, *status);
  } else {
    process.notes.push_back(
        {wire::NoteKind::kOther,
         "The connection ended without a last word, as it does when SIGKILL or the kernel's "
         "out-of-memory killer ends a process, or the network fails."});
  }
  return process;
}

}  // namespace heapledger::daemon
