#include "analysis/cli/report_command.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/diff/diff_report.h"
#include "analysis/report/report.h"
#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/ledger_file.h"

namespace heapledger::cli {
namespace {

using analysis::cat;
using analysis::Output;

// A pipe that is named on the command line is read. One in a folder may never have a writer.
absl::StatusOr<std::vector<std::string>> ledgers_in(const std::string& folder,
                                                    std::vector<std::string>& warnings) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (entry->path().extension() != ".ledger") continue;
    std::error_code told_on_reading;
    if (entry->is_other(told_on_reading) || entry->is_directory(told_on_reading)) {
      warnings.push_back(cat(entry->path().string(), " was skipped: it is not a regular file."));
    } else {
      files.push_back(entry->path());
    }
  }
  if (error) return os::system_error("cannot read " + folder, error.value());
  if (files.empty())
    return absl::NotFoundError(folder + " holds no regular file that ends in .ledger");
  std::ranges::sort(files);
  return files;
}

template <class T>
void append(std::vector<T>& all, std::vector<T>& more) {
  std::ranges::move(more, std::back_inserter(all));
}

absl::StatusOr<std::vector<std::string>> ledger_files(const std::vector<std::string>& paths,
                                                      std::vector<std::string>& warnings) {
  std::vector<std::string> all;
  for (const std::string& path : paths) {
    std::error_code error;
    absl::StatusOr<std::vector<std::string>> files =
        std::filesystem::is_directory(path, error) ? ledgers_in(path, warnings) : std::vector{path};
    if (!files.ok()) return files;
    append(all, *files);
  }
  return all;
}

// Each record of a process has its whole state, so a sum of snapshots would count blocks twice.
void keep_latest_records(ledger::Ledger& all) {
  const auto progress = [](const ledger::Process& process) {
    const bool has_ended =
        process.ending != wire::Ending::kRunning && process.ending != wire::Ending::kLost;
    return std::tuple(has_ended, process.moments.empty() ? 0 : process.moments.back().time_us,
                      process.scan.has_value());
  };
  std::vector<ledger::Process> latest;
  std::map<uint64_t, size_t> positions;
  std::set<uint64_t> repeated;
  for (ledger::Process& process : all.processes) {
    const auto [position, is_new] = positions.try_emplace(process.stream, latest.size());
    if (is_new) {
      latest.push_back(std::move(process));
      continue;
    }
    repeated.insert(process.stream);
    ledger::Process& known = latest[position->second];
    if (progress(process) > progress(known)) known = std::move(process);
  }
  all.processes = std::move(latest);
  if (repeated.empty()) return;
  all.warnings.push_back(cat("The ledgers hold ", analysis::counted(repeated.size(), "process"),
                             " more than once; only the latest record counts. heapledger diff "
                             "compares two snapshots."));
}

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

absl::StatusOr<ledger::Ledger> read_ledgers(const std::vector<std::string>& paths,
                                            const AnalysisOptions& options) {
  ledger::Ledger all;
  const absl::StatusOr<std::vector<std::string>> files = ledger_files(paths, all.warnings);
  if (!files.ok()) return files.status();
  std::map<std::string, std::vector<std::string>> files_by_warning;
  for (const std::string& file : *files) {
    if (absl::Status status = check_not_replaced("the ledger", file, options); !status.ok()) {
      return status;
    }
    absl::StatusOr<ledger::Ledger> one = ledger::read_ledger(file);
    if (!one.ok()) return one.status();
    append(all.processes, one->processes);
    append(all.attachments, one->attachments);
    for (const std::string& warning : one->warnings) files_by_warning[warning].push_back(file);
    all.is_cut_short |= one->is_cut_short;
  }
  for (const auto& [warning, sources] : files_by_warning) {
    all.warnings.push_back(
        files->size() == 1 ? warning : cat(warning, " (", analysis::first_few(sources, 1), ")"));
  }
  keep_latest_records(all);
  ledger::sort_by_start(all.processes);
  return all;
}

absl::StatusOr<bool> print_report(ledger::Ledger& ledger, const AnalysisOptions& options,
                                  int default_fd) {
  if (options.quiet && options.out.empty() && options.gates.empty() &&
      !options.view.is_narrowed() && options.generated_suppressions.empty())
    return true;
  analysis::Names names = resolve_names(ledger, options.symbols);
  if (options.since) return print_gains(ledger, std::move(names), options, default_fd);
  analysis::ProfileOptions wanted = options.profile;
  if (!options.view.all_sites &&
      (options.format == Format::kText || options.format == Format::kJunit))
    wanted.passing = analysis::Passing::kJoined;
  const analysis::Profile profile(ledger, std::move(names), options.symbols.rules, wanted);
  absl::Status status = check_typed_names(options, std::array{&profile});
  if (!status.ok()) return status;
  const analysis::Report report(profile, options.view, options.gates);
  if (options.generated_suppressions != "-" || !options.out.empty() ||
      default_fd != STDOUT_FILENO) {
    status = deliver(report, profile, options, default_fd);
  }
  if (!options.generated_suppressions.empty()) {
    status.Update(write_to_path(options.generated_suppressions, [&](Output& out, bool /*colour*/) {
      write_suppressions(report, out);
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
