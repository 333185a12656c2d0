#include "collector/attach/attachment.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/ledger/item_bytes.h"
#include "collector/os/signals.h"
#include "collector/server/server.h"
#include "collector/wire/options.h"

namespace heapledger::attach {
namespace {

using std::chrono::milliseconds;

std::string variables_of(const Request& request) {
  std::string variables;
  const auto add = [&](std::string_view name, const std::string& value) {
    variables.append(name).append("=").append(value).push_back('\0');
  };
  for (const auto& [name, value] : request.settings) add(name, value);
  add("HEAPLEDGER_LEAK_SCAN", request.scans ? "on" : "off");
  if (request.collector) add(wire::kTokenVariable, request.token);
  return variables;
}

// The collector learns who streams from the socket, so it must get the process's own.
absl::Status pass_on(int to_collector, const os::Descriptor& stream) {
  const char what = static_cast<char>(wire::Passed::kConnection);
  return os::send_with_descriptors(to_collector, {&what, 1}, std::array{stream.get()})
             ? absl::OkStatus()
             : os::system_error("cannot reach the collector");
}

std::string note_on(std::span<const pid_t> children) {
  constexpr size_t kMostNamed = 8;
  return absl::StrCat(
      "Its child processes were not recorded. If the work is theirs, attach to one of them: ",
      absl::StrJoin(children.first(std::min(children.size(), kMostNamed)), ", "),
      children.size() > kMostNamed ? ", ..." : ".");
}

}  // namespace

void take_child_signal() {
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t child_signal = os::signal_set({SIGCHLD});
  sigprocmask(SIG_BLOCK, &child_signal, nullptr);
}

Attachment::Attachment(const Target& target) : target_(target) {
  take_child_signal();
  // Stopped in between, we would keep the borrowed thread stopped too.
  const sigset_t ending = os::signal_set({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP});
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  signals_.reset(signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));
  pool_.set_capacity(os::raise_descriptor_limit() / 4);
}

absl::StatusOr<ledger::Ledger> Attachment::record(const Request& request) {
  absl::StatusOr<os::Descriptor> to_collector = os::Descriptor();
  if (request.collector)
    to_collector =
        server::connect_to(*request.collector, os::Clock::now() + std::chrono::seconds(5));
  if (!to_collector.ok()) return to_collector.status();
  const bool is_local =
      request.collector && request.collector->kind == server::Address::Kind::kUnix;

  constexpr size_t kLongestCommand = 8 << 10;
  const std::string variables = variables_of(request);
  const std::string command = os::read_start(target_.path("/cmdline"), kLongestCommand);
  const bool has_filter = ProcessStatus(target_.path("")).number("Seccomp") != 0;
  const std::vector<pid_t> children = target_.children();
  absl::StatusOr<Accepted> accepted = invite(target_, {{variables, command, is_local, has_filter},
                                                       is_local ? -1 : to_collector->get(),
                                                       request.trusts_seccomp});
  if (!accepted.ok()) return accepted.status();

  session::Recording recording({}, binaries_, pool_);
  const auto created = server::Server::create({}, recording);
  if (!created.ok()) return created.status();
  server::Server& server = **created;
  bool is_interrupted = false;
  bool is_over = false;
  absl::Status status =
      is_local ? pass_on(to_collector->get(), accepted->stream) : absl::OkStatus();
  status.Update(server.watch(signals_.get(), [&] {
    signalfd_siginfo signal{};
    is_interrupted = read(signals_.get(), &signal, sizeof signal) > 0;
  }));
  // A forked child may keep the leash open.
  for (const int sign_of_end : {accepted->leash.get(), target_.handle()})
    status.Update(server.watch(sign_of_end, [&is_over, &server, sign_of_end] {
      is_over = true;
      server.unwatch(sign_of_end);
    }));
  if (!status.ok()) return status;
  request.after_start(*accepted, recording);
  if (!request.collector) server.admit(std::move(accepted->stream));
  accepted->stream.reset();
  to_collector->reset();

  const auto serve_for = [&](std::optional<milliseconds> time) {
    constexpr milliseconds kLongestWait = std::chrono::hours(1);
    const os::Deadline end = time ? os::Clock::now() + *time : os::Deadline::max();
    for (is_interrupted = false; !is_over && !is_interrupted && os::Clock::now() < end;)
      server.poll(std::min(std::chrono::ceil<milliseconds>(end - os::Clock::now()), kLongestWait));
  };
  serve_for(request.duration);
  const bool has_ended_by_itself = is_over;
  send(accepted->leash.get(), "", 1, MSG_NOSIGNAL);
  serve_for(request.scans ? std::chrono::minutes(10) : std::chrono::seconds(10));
  server.drain();

  ledger::Ledger ledger;
  for (session::RecordedProcess& recorded : std::move(recording).finish())
    ledger.processes.push_back(std::move(recorded.process));
  if (request.collector && has_ended_by_itself && !target_.has_ended(milliseconds(200))) {
    return absl::UnavailableError(
        "the recording has ended early: the process called exec, or the collector hung up; if that "
        "has a token, set HEAPLEDGER_TOKEN or give --token-file");
  }
  for (ledger::Process& process : ledger.processes) {
    if (process.ending == wire::Ending::kLost && !target_.has_ended()) {
      std::erase_if(process.notes,
                    [](const ledger::Note& note) { return note.text == session::kSilentEndNote; });
      process.notes.push_back({wire::NoteKind::kOther,
                               "The recording ended early: the process called exec, or closed "
                               "descriptors that it had not opened."});
    }
    if (!children.empty()) process.notes.push_back({wire::NoteKind::kOther, note_on(children)});
  }
  return ledger;
}

}  // namespace heapledger::attach
