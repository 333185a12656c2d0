#include "analysis/cli/ledger_input.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/cli/delivery.h"
#include "collector/ledger/identity.h"
#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/ledger_file.h"

namespace heapledger::cli {
namespace {

using analysis::cat;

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
  std::ranges::sort(files);
  return files;
}

template <class T>
void append(std::vector<T>& all, std::vector<T>& more) {
  std::ranges::move(more, std::back_inserter(all));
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

class LedgerJoiner {
 public:
  explicit LedgerJoiner(const AnalysisOptions& options) : options_(options) {}

  absl::Status add_file(const std::string& path) {
    absl::StatusOr<ledger::Ledger> one = ledger::read_ledger(path);
    if (!one.ok()) return one.status();
    ++files_;
    const size_t others = std::erase_if(one->processes, [this](const ledger::Process& process) {
      if (options_.selection.takes(process)) return false;
      other_services_.insert(service_name(process));
      return true;
    });
    if (others != 0 && one->processes.empty()) return absl::OkStatus();
    append(all_.processes, one->processes);
    append(all_.attachments, one->attachments);
    for (const std::string& warning : one->warnings) files_by_warning_[warning].push_back(path);
    losses_.insert(one->losses.begin(), one->losses.end());
    return absl::OkStatus();
  }

  absl::Status add_folder(const std::string& folder) {
    const absl::StatusOr<std::vector<std::string>> files = ledgers_in(folder, all_.warnings);
    if (!files.ok()) return files.status();
    const bool has_drops = add_drops(folder);
    if (files->empty() && !has_drops)
      return absl::NotFoundError(folder + " holds no regular file that ends in .ledger");
    std::vector<absl::Status> failures;
    for (const std::string& file : *files) {
      absl::Status status = check_not_replaced("the ledger", file, options_);
      if (!status.ok()) return status;
      // A collector may have deleted an old one meanwhile.
      if (std::error_code error;
          !(status = add_file(file)).ok() &&
          std::filesystem::exists(std::filesystem::symlink_status(file, error)))
        failures.push_back(status);
    }
    if (failures.empty()) return absl::OkStatus();
    if (failures.size() == files->size()) return failures.front();
    for (const absl::Status& failure : failures)
      all_.warnings.push_back(cat("Left out: ", std::string(failure.message()), "."));
    losses_.insert(cat(analysis::counted(failures.size(), "ledger"), " could not be read"));
    return absl::OkStatus();
  }

  absl::StatusOr<ledger::Ledger> finish() && {
    if (all_.processes.empty() && losses_.empty() && !other_services_.empty()) {
      const std::vector services(other_services_.begin(), other_services_.end());
      return absl::NotFoundError(
          analysis::printable("no process is selected; the ledgers have those of " +
                              analysis::first_few(services, 12)));
    }
    for (const auto& [warning, sources] : files_by_warning_) {
      all_.warnings.push_back(
          files_ == 1 ? warning : cat(warning, " (", analysis::first_few(sources, 1), ")"));
    }
    all_.losses.assign(losses_.begin(), losses_.end());
    all_.is_of_several_files = files_ > 1;
    keep_latest_records(all_);
    ledger::sort_by_start(all_.processes);
    return std::move(all_);
  }

 private:
  bool add_drops(const std::string& folder) {
    uint64_t count = 0;
    std::vector<std::string> services;
    for (const ledger::Drops& drops : ledger::read_drop_list(folder)) {
      if (!options_.selection.may_take(drops)) continue;
      count += drops.processes;
      services.push_back(
          cat(drops.processes, " of ", drops.service.empty() ? "other services" : drops.service));
    }
    if (count == 0) return false;
    losses_.insert("the collector dropped " + analysis::counted(count, "process"));
    all_.warnings.push_back(cat("The collector had no room on disk or in memory for some ledgers: ",
                                analysis::first_few(services, 4), ". Deleting ",
                                ledger::drop_list_path(folder), " forgets them."));
    return true;
  }

  const AnalysisOptions& options_;
  ledger::Ledger all_;
  size_t files_ = 0;
  std::map<std::string, std::vector<std::string>> files_by_warning_;
  std::set<std::string> losses_;
  std::set<std::string> other_services_;
};

}  // namespace

absl::StatusOr<ledger::Ledger> read_ledgers(const std::vector<std::string>& paths,
                                            const AnalysisOptions& options) {
  LedgerJoiner joiner(options);
  for (const std::string& path : paths) {
    std::error_code error;
    absl::Status status = check_not_replaced("the ledger", path, options);
    if (status.ok())
      status = std::filesystem::is_directory(path, error) ? joiner.add_folder(path)
                                                          : joiner.add_file(path);
    if (!status.ok()) return status;
  }
  return std::move(joiner).finish();
}

}  // namespace heapledger::cli
