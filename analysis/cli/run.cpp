#include "analysis/cli/run.h"

#include <absl/strings/str_cat.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "analysis/base/text.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/report_command.h"
#include "analysis/cli/run_log.h"
#include "analysis/rules/stored_rules.h"
#include "analysis/symbols/annotate.h"
#include "collector/ledger/ledger_file.h"
#include "collector/ledger/ledger_name.h"
#include "collector/os/signals.h"
#include "collector/supervisor/pinpoint.h"
#include "collector/supervisor/supervisor.h"
#include "collector/wire/options.h"

namespace heapledger::cli {
namespace {

using supervisor::RunRequest;
using supervisor::RunResult;
using supervisor::Supervisor;

// While no program runs and no file is half written, signals act on this process as usual.
os::ScopedSignalMask interruptible() {
  return {SIG_UNBLOCK, os::signal_set({SIGINT, SIGQUIT, SIGTERM, SIGTSTP})};
}

// Flags override inherited variables. The result points into both.
absl::StatusOr<wire::Options> parse_recording_options(const RunOptions& options) {
  wire::Options parsed;
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    const std::string variable(spec.variable);
    const auto flag = options.recording.find(variable);
    const bool is_flag = flag != options.recording.end();
    const char* value = is_flag ? flag->second.c_str() : std::getenv(variable.c_str());
    if (value == nullptr || (!is_flag && *value == '\0') || spec.parse(value, parsed)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "bad value '", value, "' for ", is_flag ? "--" + std::string(spec.flag) : variable,
        "; expected ", std::string(spec.values)));
  }
  return parsed;
}

// The ledger's file: checked before the program starts, a journal while it runs, compact at the
// end.
class LedgerOutput {
 public:
  LedgerOutput(std::string_view pattern, const std::string& program)
      : path_(pattern.empty() ? ledger::default_path_pattern(program) : pattern) {}

  [[nodiscard]] const std::string& path() const { return path_; }

  absl::Status prepare(pid_t pid, const AnalysisOptions& analysis) {
    path_ = ledger::path_with_pid(path_, pid);
    if (absl::Status status = check_not_replaced("the ledger", path_, analysis); !status.ok()) {
      return status;
    }
    if (os::read_start(path_, SELFMAG) == ELFMAG) {
      return absl::InvalidArgumentError("the ledger (-o) would replace the binary " + path_);
    }
    // Opening a named pipe waits for its reader.
    const os::ScopedSignalMask signals = interruptible();
    absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(path_);
    if (!file.ok()) return file.status();
    file_.emplace(*std::move(file));
    return absl::OkStatus();
  }

  void start_journal(session::Recording& recording) {
    if (file_->is_stream()) return;
    recording.start_journal({path_, *std::move(file_)});
    file_.reset();
  }

  absl::Status finish(const ledger::Ledger& ledger) {
    return file_ ? append_ledger(ledger, *file_) : write_ledger(ledger, path_);
  }

 private:
  std::string path_;
  std::optional<os::ReplacementFile> file_;
};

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

int save_and_report(RunResult& result, LedgerOutput& output, const AnalysisOptions& analysis) {
  ledger::Ledger& ledger = result.account.ledger;
  {
    const os::ScopedSignalMask signals = interruptible();
    annotate(ledger, analysis.symbols);
  }
  log_what_was_recorded(ledger);
  analysis::store_scope_rules(analysis.scope_rule_texts, ledger);
  absl::Status status = output.finish(ledger);
  const bool was_saved = status.ok();

  const os::ScopedSignalMask signals = interruptible();
  const absl::StatusOr<bool> gates_passed = print_report(ledger, analysis, STDERR_FILENO);
  status.Update(gates_passed.status());
  if (analysis.quiet && !result.account.why_unrecorded.empty())
    tell(analysis::printable(result.account.why_unrecorded));
  // A report for a machine has stderr to itself.
  const bool may_add_a_line = analysis.format == Format::kText || !analysis.out.empty();
  if (!analysis.quiet && was_saved && may_add_a_line) tell("the ledger is " + output.path());
  if (!status.ok()) return fail(kExitRunFailed, status);
  return result.exit_status == 0 && !*gates_passed ? kExitGateFailed : result.exit_status;
}

}  // namespace

int run_program(RunOptions& options) {
  const absl::StatusOr<wire::Options> recording = parse_recording_options(options);
  if (!recording.ok()) return fail(kExitRunFailed, recording.status());
  if (const absl::Status status = check_analysis_options(options.analysis); !status.ok()) {
    return fail(kExitRunFailed, status);
  }

  if (options.analysis.out.empty() && !options.analysis.quiet &&
      options.analysis.format != Format::kText &&
      format_of_name(recording->output) == options.analysis.format) {
    return fail(kExitRunFailed,
                absl::InvalidArgumentError("-o names the ledger; the report goes to --out FILE"));
  }

  Supervisor supervisor;
  const RepeatableInput input;
  LedgerOutput output(recording->output, options.command.front());
  RunRequest request;
  request.command = options.command;
  request.settings = options.recording;
  request.mode = recording->mode;
  request.linger = std::chrono::milliseconds(static_cast<int64_t>(options.linger_seconds * 1000));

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
  return save_and_report(*kept, output, analysis);
}

}  // namespace heapledger::cli
