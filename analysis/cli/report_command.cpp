#include "analysis/cli/report_command.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/ledger_input.h"
#include "analysis/diff/diff_report.h"
#include "analysis/report/report.h"
#include "collector/ledger/privacy.h"

namespace heapledger::cli {
namespace {

using analysis::Output;

absl::StatusOr<bool> print_gains(const ledger::Ledger& ledger, analysis::Names names,
                                 const AnalysisOptions& options, int default_fd) {
  analysis::ProfileOptions earlier = options.profile;
  earlier.at = options.since.value_or(earlier.at);
  earlier.at.heap = options.view.heap;
  const analysis::Profile before(ledger, names, options.symbols.rules, earlier);
  const analysis::Profile after(ledger, std::move(names), options.symbols.rules, options.profile);
  absl::Status status = check_typed_names(options, std::array{&after});
  if (!status.ok()) return status;
  const analysis::Diff changes(before, after, std::nullopt);
  const analysis::DiffReport report(changes, options.view, options.gates);
  status = deliver(report, after, options, default_fd);
  if (!status.ok()) return status;
  return all_passed(report.gates);
}

}  // namespace

absl::StatusOr<bool> print_report(ledger::Ledger& ledger, const AnalysisOptions& options,
                                  int default_fd) {
  if (options.quiet && options.out.empty() && options.gates.empty() &&
      !options.view.is_narrowed() && options.generated_suppressions.empty() &&
      options.written_baseline.empty())
    return true;
  if (options.is_for_others())
    std::ranges::for_each(ledger.processes, ledger::remove_private_parts);
  analysis::Names names = resolve_names(ledger, options.symbols);
  if (options.since) return print_gains(ledger, std::move(names), options, default_fd);
  analysis::ProfileOptions wanted = options.profile;
  if (!options.view.all_sites &&
      (options.format == Format::kText || options.format >= Format::kJunit))
    wanted.passing = analysis::Passing::kJoined;
  const analysis::Profile profile(ledger, std::move(names), options.symbols.rules, wanted);
  absl::Status status = check_typed_names(options, std::array{&profile});
  if (!status.ok()) return status;
  const analysis::Report report(profile, options.view, options.gates);
  if ((options.generated_suppressions != "-" && options.written_baseline != "-") ||
      !options.out.empty() || default_fd != STDOUT_FILENO) {
    status = deliver(report, profile, options, default_fd);
  }
  if (!options.generated_suppressions.empty()) {
    status.Update(write_to_path(options.generated_suppressions, [&](Output& out, bool /*colour*/) {
      write_suppressions(report, out);
    }));
  }
  if (!options.written_baseline.empty()) {
    status.Update(write_to_path(options.written_baseline, [&](Output& out, bool /*colour*/) {
      out << analysis::baseline_text(profile.baseline().amounts());
    }));
  }
  if (!status.ok()) return status;
  return all_passed(report.gates);
}

int report(const std::vector<std::string>& paths, AnalysisOptions options) {
  if (const absl::Status status = check_analysis_options(options); !status.ok())
    return fail(kExitBadCall, status);
  absl::StatusOr<ledger::Ledger> ledger = read_ledgers(paths, options);
  if (!ledger.ok()) return fail(kExitBadCall, ledger.status());
  if (const absl::Status status = inherit_scope_rules(std::array{&*ledger}, options); !status.ok())
    return fail(kExitBadCall, status);
  const absl::StatusOr<bool> gates_passed = print_report(*ledger, options, STDOUT_FILENO);
  if (!gates_passed.ok()) return fail(kExitBadCall, gates_passed.status());
  return *gates_passed ? EXIT_SUCCESS : kExitGateFailed;
}

}  // namespace heapledger::cli
