#include "analysis/cli/run.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include "analysis/base/text.h"
#include "analysis/cli/exit_status.h"
#include "collector/supervisor/pinpoint.h"
#include "collector/supervisor/supervisor.h"
#include "collector/wire/options.h"

namespace heapledger::cli {
namespace {

using supervisor::RunRequest;
using supervisor::RunResult;
using supervisor::Supervisor;

// Stdin as the first run found it, for the runs of --pinpoint. Only a file can be read twice.
class RepeatableInput {
 public:
  RepeatableInput() : start_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

  [[nodiscard]] bool is_available() const { return start_ >= 0; }
  [[nodiscard]] int rewind_or(int fallback) const {
    return is_available() && lseek(STDIN_FILENO, start_, SEEK_SET) >= 0 ? STDIN_FILENO : fallback;
  }

 private:
  off_t start_;
};

void pinpoint_findings(Supervisor& supervisor, RunRequest request, const RepeatableInput& input,
                       bool quiet, RunResult& first) {
  const os::Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  request.output = null.get();
  request.settings["HEAPLEDGER_ON_ERROR"] = "continue";
  request.settings["HEAPLEDGER_LEAK_SCAN"] = "off";
  request.is_answer = supervisor::has_hit_guard_page;
  // These runs are meant to crash.
  const rlimit no_core_dumps{};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  bool interrupted = first.interrupted;
  const auto run = [&](const std::string& guard,
                       wire::GuardSide side) -> absl::StatusOr<ledger::Ledger> {
    if (interrupted) return absl::CancelledError("the run was interrupted");
    if (!null) return absl::UnavailableError("/dev/null cannot be opened");
    const std::string side_name =
        std::array{"rear", "front", "exact"}.at(static_cast<size_t>(side));
    if (!quiet) {
      tell("running it again, output discarded, with --guard=" + guard +
           " --guard-side=" + side_name);
    }
    request.settings["HEAPLEDGER_GUARD"] = guard;
    request.settings["HEAPLEDGER_GUARD_SIDE"] = side_name;
    request.input = input.rewind_or(null.get());
    absl::StatusOr<RunResult> result = supervisor.run(request);
    if (!result.ok()) return result.status();
    if (!result->start_error.empty()) return absl::NotFoundError(result->start_error);
    interrupted = result->interrupted;
    return std::move(result->account.ledger);
  };
  const off_t end_of_first_run = lseek(STDIN_FILENO, 0, SEEK_CUR);
  supervisor::pinpoint(
      first.account.ledger, run,
      input.is_available() ? "" : "which had no input (only stdin from a file can be read again)");
  if (input.is_available()) lseek(STDIN_FILENO, end_of_first_run, SEEK_SET);
}

}  // namespace

int run_program(RunOptions& options) {
  const absl::StatusOr<wire::Options> recording =
      parse_recording_options(options.recording, options.analysis);
  if (!recording.ok()) return fail(kExitRunFailed, recording.status());

  Supervisor supervisor;
  const RepeatableInput input;
  LedgerOutput output(recording->output, options.command.front());
  RunRequest request;
  request.command = options.command;
  request.settings = options.recording;
  request.mode = recording->mode;
  request.linger = std::chrono::milliseconds(options.linger_us / 1000);

  RunRequest first = request;
  first.before_start = [&](pid_t pid) { return output.prepare(pid, options.analysis); };
  first.after_start = [&](session::Recording& live) {
    output.start_journal(live);
    if (!options.pinpoint && !options.uses_inherited_descriptors) {
      supervisor::release_inherited_descriptors();
    }
  };
  absl::StatusOr<RunResult> result = supervisor.run(first);
  if (!result.ok()) return fail(kExitRunFailed, result.status());
  if (!result->start_error.empty()) {
    tell(result->start_error);
    return result->exit_status;
  }
  if (options.pinpoint) {
    pinpoint_findings(supervisor, request, input, options.analysis.quiet, *result);
  }

  AnalysisOptions& analysis = options.analysis;
  analysis.symbols.open_kept_binary = [&](const ledger::Module& module) {
    return supervisor.binaries().open(module);
  };
  // Freeing a million sites one by one would only delay the exit.
  static auto* const kept = new RunResult(*std::move(result));
  if (analysis.quiet && !kept->account.why_unrecorded.empty())
    tell(analysis::printable(kept->account.why_unrecorded));
  const absl::StatusOr<bool> gates_passed =
      output.save_and_report(kept->account.ledger, analysis, STDERR_FILENO);
  if (!gates_passed.ok()) return fail(kExitRunFailed, gates_passed.status());
  return kept->exit_status == 0 && !*gates_passed ? kExitGateFailed : kept->exit_status;
}

}  // namespace heapledger::cli
