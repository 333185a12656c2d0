#include "analysis/cli/recording.h"

#include <absl/strings/str_cat.h>
#include <elf.h>
#include <unistd.h>

#include <cstdlib>

#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/report_command.h"
#include "analysis/cli/run_log.h"
#include "analysis/rules/stored_rules.h"
#include "analysis/symbols/annotate.h"
#include "collector/ledger/ledger_file.h"
#include "collector/ledger/ledger_name.h"
#include "collector/os/signals.h"

namespace heapledger::cli {
namespace {

// While no program runs and no file is half written, signals act on this process as usual.
os::ScopedSignalMask interruptible() {
  return {SIG_UNBLOCK, os::signal_set({SIGINT, SIGQUIT, SIGTERM, SIGTSTP})};
}

}  // namespace

absl::StatusOr<wire::Options> parse_recording_options(const Settings& flags,
                                                      const AnalysisOptions& analysis) {
  wire::Options parsed;
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    const std::string variable(spec.variable);
    const auto flag = flags.find(variable);
    const bool is_flag = flag != flags.end();
    const char* value = is_flag ? flag->second.c_str() : std::getenv(variable.c_str());
    if (value == nullptr || (!is_flag && wire::bare(value).empty()) ||
        spec.parse(is_flag ? value : wire::bare(value), parsed))
      continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "bad value '", value, "' for ", is_flag ? "--" + std::string(spec.flag) : variable,
        "; expected ", std::string(spec.values)));
  }
  if (absl::Status status = check_analysis_options(analysis); !status.ok()) return status;
  if (analysis.out.empty() && !analysis.quiet && analysis.format != Format::kText &&
      format_of_name(parsed.output) == analysis.format)
    return absl::InvalidArgumentError("-o names the ledger; the report goes to --out FILE");
  return parsed;
}

LedgerOutput::LedgerOutput(std::string_view pattern, const std::string& program)
    : path_(pattern.empty() ? ledger::default_path_pattern(program) : pattern) {}

absl::Status LedgerOutput::prepare(pid_t pid, const AnalysisOptions& analysis) {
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

void LedgerOutput::start_journal(session::Recording& recording) {
  if (!file_ || file_->is_stream()) return;
  recording.start_journal({path_, *std::move(file_)});
  file_.reset();
}

absl::StatusOr<bool> LedgerOutput::save_and_report(ledger::Ledger& ledger,
                                                   const AnalysisOptions& analysis, int report_fd) {
  {
    const os::ScopedSignalMask signals = interruptible();
    annotate(ledger, analysis.symbols);
  }
  log_what_was_recorded(ledger);
  analysis::store_scope_rules(analysis.scope_rule_texts, ledger);
  const absl::Status saved = file_ ? append_ledger(ledger, *file_) : write_ledger(ledger, path_);

  const os::ScopedSignalMask signals = interruptible();
  absl::StatusOr<bool> gates_passed = print_report(ledger, analysis, report_fd);
  if (!saved.ok()) return saved;
  // A report for a machine has its descriptor to itself.
  const bool may_add_a_line =
      analysis.format == Format::kText || !analysis.out.empty() || report_fd != STDERR_FILENO;
  if (!analysis.quiet && may_add_a_line) tell("the ledger is " + path_);
  return gates_passed;
}

}  // namespace heapledger::cli
