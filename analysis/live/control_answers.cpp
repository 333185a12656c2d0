#include "analysis/live/control_answers.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <thread>

#include "analysis/base/text.h"
#include "analysis/live/tables.h"
#include "analysis/profile/sampling.h"
#include "collector/ledger/identity.h"
#include "collector/ledger/ledger_file.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

using daemon::Answer;
using daemon::Command;
using daemon::Verb;
using session::Session;

std::chrono::milliseconds patience_of(const Command& command) {
  return std::min<std::chrono::milliseconds>(std::chrono::milliseconds(command.patience_ms),
                                             std::chrono::hours(1));
}

std::vector<std::string> words_in(std::string_view list) {
  std::vector<std::string> words;
  while (!list.empty()) words.emplace_back(wire::take_until(list, '\0'));
  return words;
}

std::string service_of(const LiveProcess& process) {
  return process.session().with_state(
      [](const SessionState& state) { return service_name(state.decoder.process()); });
}

std::string pid_of(const LiveProcess& process) { return cat(process.session().shown_pid()); }

std::vector<LiveProcess> matching(Monitor& monitor, const Command& command,
                                  const server::Client& asker) {
  const std::vector<std::string> pids = words_in(command.pids);
  const std::vector<std::string> services = words_in(command.services);
  std::vector<LiveProcess> processes = monitor.processes.connected();
  std::erase_if(processes, [&](const LiveProcess& live) {
    const Session& process = live.session();
    return !asker.may_control(process.client()) ||
           (command.serial != 0 && process.serial() != command.serial) ||
           (!pids.empty() && std::ranges::count(pids, pid_of(live)) == 0) ||
           (!services.empty() && std::ranges::count(services, service_of(live)) == 0) ||
           (!command.host.empty() && process.client().host != command.host);
  });
  return processes;
}

absl::Status check_all_are_found(const Command& command, std::span<const LiveProcess> found) {
  constexpr std::string_view kRest =
      " that you may control is connected; heapledger top lists them";
  for (const std::string& pid : words_in(command.pids)) {
    if (std::ranges::count(found, pid, pid_of) == 0)
      return absl::NotFoundError(cat("no process ", pid, kRest));
  }
  for (const std::string& service : words_in(command.services)) {
    if (std::ranges::count(found, service, service_of) == 0)
      return absl::NotFoundError(cat("no process of the service ", printable(service), kRest));
  }
  return absl::OkStatus();
}

// Leaves one process for each pid that was asked for.
absl::Status settle_shared_pids(const Command& command, std::vector<LiveProcess>& found) {
  // The kernel's word counts before a client's own. After an exec, the last image is the one.
  const auto is_claimed = [](const LiveProcess& process) {
    return process.session().with_state([](const SessionState& state) { return state.pid == 0; });
  };
  for (const std::string& pid : words_in(command.pids)) {
    const auto others = std::ranges::stable_partition(
        found, [&](const LiveProcess& process) { return pid_of(process) != pid; });
    if (others.empty()) continue;
    if (others.size() > 1 && std::ranges::all_of(others, is_claimed)) {
      return absl::InvalidArgumentError(cat(others.size(), " processes have the ID ", pid,
                                            "; --host or --service chooses among them"));
    }
    std::ranges::stable_partition(others, is_claimed);
    found.erase(others.begin(), others.end() - 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<LiveProcess>> find_targets(Monitor& monitor, const Command& command,
                                                      const server::Client& asker) {
  if (command.pids.empty() && command.services.empty())
    return absl::InvalidArgumentError("no process is named");
  // One that has just started, or whose collector has, is about to connect.
  for (const os::Deadline deadline = os::Clock::now() + std::chrono::seconds(1);;) {
    std::vector<LiveProcess> found = matching(monitor, command, asker);
    absl::Status status = check_all_are_found(command, found);
    if (!status.ok() && os::Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      continue;
    }
    if (status.ok()) status = settle_shared_pids(command, found);
    if (!status.ok()) return status;
    return found;
  }
}

absl::Status about_process(Session& process, std::string_view failure, const absl::Status& why) {
  return {why.code(), cat("process ", process.shown_pid(), " ", failure, ": ",
                          printable(std::string(why.message())))};
}

constexpr std::string_view kWhySilent = "it is stopped, or idle without the timer thread";

struct Deed {
  std::string remark;
  std::optional<ledger::Process> record{};
};

absl::StatusOr<Deed> take_snapshot(Session& process, bool scan,
                                   std::chrono::milliseconds patience) {
  absl::StatusOr<Session::Outcome> outcome =
      process.ask({.action = scan ? wire::Action::kScan : wire::Action::kUpdate}, patience);
  if (!outcome.ok() && (scan || !absl::IsDeadlineExceeded(outcome.status())))
    return about_process(process, scan ? "was not scanned" : "was not saved", outcome.status());
  ledger::Process record = outcome.ok() ? *std::move(outcome->process) : process.snapshot();
  std::string remark;
  if (!outcome.ok()) {
    remark = cat("The process did not answer (", kWhySilent,
                 "), so this is the last state that it sent.");
  } else if (scan) {
    remark = cat("The leak scan paused the program for ", format_seconds(outcome->paused_us), ".");
  }
  if (!remark.empty()) record.notes.push_back({wire::NoteKind::kOther, remark});
  return Deed{remark, std::move(record)};
}

absl::StatusOr<Deed> switch_mode(Session& process, wire::Mode mode,
                                 std::chrono::milliseconds patience) {
  const absl::StatusOr<Session::Outcome> outcome =
      process.ask({.action = wire::Action::kSetMode, .mode = mode}, patience);
  if (absl::IsDeadlineExceeded(outcome.status())) {
    return absl::DeadlineExceededError(cat("process ", process.shown_pid(), " has not answered (",
                                           kWhySilent, "); it will switch when it next runs"));
  }
  if (!outcome.ok()) return about_process(process, "was not switched", outcome.status());
  const std::string note = process.with_state(
      [](const SessionState& state) { return sampling_note(state.decoder.process()); });
  return Deed{cat("Process ", process.shown_pid(), " records in ", mode_name(mode), " mode. ",
                  note.empty() ? "The figures are exact since its start." : note)};
}

// Scans take turns, so that a service's workers are never all paused.
std::vector<absl::StatusOr<Deed>> act_on_each(std::span<const LiveProcess> targets,
                                              const Command& command) {
  const size_t at_once = command.scan ? 1 : 32;
  const os::Deadline deadline = os::Clock::now() + patience_of(command);
  const auto act = [&](Session* process) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - os::Clock::now());
    return command.verb == Verb::kSnapshot ? take_snapshot(*process, command.scan, left)
                                           : switch_mode(*process, command.mode, left);
  };
  std::vector<std::future<absl::StatusOr<Deed>>> started;
  std::vector<absl::StatusOr<Deed>> deeds;
  while (deeds.size() < targets.size()) {
    if (started.size() < std::min(targets.size(), deeds.size() + at_once)) {
      started.push_back(std::async(std::launch::async, act, &targets[started.size()].session()));
    } else {
      deeds.push_back(started[deeds.size()].get());
    }
  }
  return deeds;
}

absl::StatusOr<Answer> control(Monitor& monitor, std::vector<LiveProcess> targets,
                               const Command& command, const server::Client& asker) {
  // In one order for all askers.
  std::ranges::sort(targets, {}, [](const LiveProcess& live) { return live.session().serial(); });
  std::vector<std::unique_lock<std::mutex>> turns;
  for (const LiveProcess& target : targets) {
    if (command.verb == Verb::kSnapshot) {
      turns.emplace_back(target.session().one_copy());
    } else {
      spdlog::info(cat(asker.description(), " sets ", target.session().client().description(),
                       " to ", mode_name(command.mode), " mode"));
    }
  }
  std::vector<absl::StatusOr<Deed>> deeds = act_on_each(targets, command);
  if (deeds.size() == 1 && !deeds.front().ok()) return deeds.front().status();
  Answer answer;
  ledger::Ledger ledger;
  Names names;
  std::vector<ledger::Note> missing;
  for (size_t index = 0; index < deeds.size(); ++index) {
    absl::StatusOr<Deed>& deed = deeds[index];
    const std::string name = "process " + pid_of(targets[index]);
    const std::string remark = deed.ok() ? deed->remark : std::string(deed.status().message());
    const bool lacks_name = deed.ok() && deed->record && deeds.size() > 1;
    if (!remark.empty()) answer.remark += cat(lacks_name ? name + ": " : "", remark, "\n");
    if (!deed.ok())
      missing.push_back({wire::NoteKind::kMissingProcess, cat("The ", remark, "."), name});
    if (!deed.ok() || !deed->record) continue;
    merge_names(names, monitor.names.names_for(targets[index].session(), *deed->record));
    ledger.processes.push_back(*std::move(deed->record));
  }
  answer.is_partial = !missing.empty();
  if (ledger.processes.empty()) return answer;
  std::ranges::copy(missing, std::back_inserter(ledger.processes.front().notes));
  store_names(names, ledger);
  answer.body = ledger::ledger_to_bytes(ledger);
  return answer;
}

}  // namespace

absl::StatusOr<Answer> answer_command(Monitor& monitor, const Command& command,
                                      const server::Client& asker) {
  if (command.verb == Verb::kSnapshot || command.verb == Verb::kSetMode) {
    absl::StatusOr<std::vector<LiveProcess>> targets = find_targets(monitor, command, asker);
    if (!targets.ok()) return targets.status();
    return control(monitor, *std::move(targets), command, asker);
  }
  const std::vector<LiveProcess> processes = matching(monitor, command, asker);
  if (command.verb == Verb::kListProcesses) {
    // Totals need no names, but suppressions do.
    if (!monitor.options.suppressions.empty())
      monitor.name_workers.catch_up(processes, patience_of(command));
    return Answer{"", process_table(processes)};
  }
  if (processes.size() != 1) return absl::NotFoundError("the process has ended");
  monitor.name_workers.catch_up(processes, patience_of(command));
  const LiveProcess& process = processes.front();
  if (command.verb == Verb::kListScopes) return Answer{"", scope_table(process)};
  return Answer{process.is_caught_up() ? "" : "Names are being read; new sites are missing.",
                command.verb == Verb::kListSites ? site_table(process, command.scope)
                                                 : site_details(process, command.site)};
}

}  // namespace heapledger::analysis
