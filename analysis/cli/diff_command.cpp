#include "analysis/cli/diff_command.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "analysis/base/parallel.h"
#include "analysis/base/text.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/ledger_input.h"
#include "analysis/diff/diff_report.h"
#include "collector/ledger/ledger_name.h"
#include "collector/ledger/privacy.h"
#include "collector/os/descriptor.h"

namespace heapledger::cli {
namespace {

using analysis::cat;

std::pair<time_t, long> modification_time(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

// A run takes over its process's signals and descriptors, so each gets a process of its own.
[[noreturn]] void record_and_exit(const std::vector<std::string>& settings, RunOptions options,
                                  const std::string& ledger, off_t input_start) {
  // The run passes this on, so that the program does not outlive the command.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    setenv(setting.substr(0, equals).c_str(), setting.substr(equals + 1).c_str(), 1);
  }
  if (input_start >= 0) lseek(STDIN_FILENO, input_start, SEEK_SET);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  AnalysisOptions only_names;
  only_names.quiet = true;
  only_names.symbols = options.analysis.symbols;
  only_names.scope_rule_texts = options.analysis.scope_rule_texts;
  options.analysis = only_names;
  options.recording["HEAPLEDGER_OUTPUT"] = ledger;
  _exit(run_program(options));
}

}  // namespace

int diff(const std::array<std::string, 2>& paths, AnalysisOptions options) {
  if (const absl::Status status = check_analysis_options(options); !status.ok())
    return fail(kExitBadCall, status);
  std::array<absl::StatusOr<ledger::Ledger>, 2> ledgers;
  analysis::parallel_for(
      paths.size(), [&](size_t side) { ledgers[side] = read_ledgers({paths[side]}, options); });
  for (absl::StatusOr<ledger::Ledger>& ledger : ledgers) {
    if (!ledger.ok()) return fail(kExitBadCall, ledger.status());
    if (options.is_for_others())
      std::ranges::for_each(ledger->processes, ledger::remove_private_parts);
  }
  // Both runs need the same rules, or their sites would have different owners.
  const std::array<const ledger::Ledger*, 2> read = {&*ledgers[0], &*ledgers[1]};
  if (const absl::Status status = inherit_scope_rules(read, options); !status.ok())
    return fail(kExitBadCall, status);
  std::array<std::optional<analysis::Profile>, 2> profiles;
  analysis::parallel_for(paths.size(), [&](size_t side) {
    profiles[side].emplace(*ledgers[side], resolve_names(*ledgers[side], options.symbols),
                           options.symbols.rules, options.profile);
  });
  const std::array<const analysis::Profile*, 2> both = {&*profiles[0], &*profiles[1]};
  if (const absl::Status status = check_typed_names(options, both); !status.ok())
    return fail(kExitBadCall, status);
  const analysis::Diff changes(*profiles[0], *profiles[1], options.work);
  const analysis::DiffReport report(changes, options.view, options.gates);
  const absl::Status status = deliver(report, *profiles[1], options, STDOUT_FILENO);
  if (!status.ok()) return fail(kExitBadCall, status);
  return all_passed(report.gates) ? EXIT_SUCCESS : kExitGateFailed;
}

int compare(const std::array<std::vector<std::string>, 2>& settings, const RunOptions& options) {
  if (const absl::Status status = check_analysis_options(options.analysis); !status.ok())
    return fail(kExitBadCall, status);
  const auto output = options.recording.find("HEAPLEDGER_OUTPUT");
  std::string stem = ledger::path_with_pid(output != options.recording.end()
                                               ? output->second
                                               : ledger::default_path_pattern(options.command[0]),
                                           getpid());
  if (stem.ends_with(".ledger")) stem.resize(stem.rfind('.'));
  const std::array paths = {stem + ".old.ledger", stem + ".new.ledger"};

  const off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
  for (size_t side = 0; side < paths.size(); ++side) {
    const auto written_before = modification_time(paths[side]);
    const pid_t child = fork();
    if (child == 0) record_and_exit(settings[side], options, paths[side], input_start);
    if (child < 0) return fail(kExitBadCall, os::system_error("cannot start a run"));
    // While SIGCHLD is ignored this fails, but only once the run has ended.
    waitpid(child, nullptr, 0);
    if (modification_time(paths[side]) == written_before)
      return kExitBadCall;  // The run has said why.
  }
  const int exit_status = diff(paths, options.analysis);
  if (!options.analysis.quiet) tell(cat("the ledgers are ", paths[0], " and ", paths[1]));
  return exit_status;
}

}  // namespace heapledger::cli
