#include "analysis/top/printout.h"

#include <algorithm>
#include <thread>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kProcessesInDetail = 5;
constexpr size_t kRowsInDetail = 10;
constexpr std::chrono::seconds kPatienceForNames{30};

void print_table(const LiveTable& table, size_t most_rows, Output& out) {
  if (!table.title().empty()) out << "\n" << table.title() << "\n";
  out << table.heading() << "\n";
  size_t count = 0;
  for (const LiveRow& row : table.rows()) {
    if (row.kind == TableRow::Kind::kFinding || ++count <= most_rows)
      out << table.line(row) << "\n";
  }
  if (count > most_rows) out << "... and " << counted(count - most_rows, "more row") << "\n";
  if (!table.remark().empty()) out << printable(table.remark()) << "\n";
}

}  // namespace

absl::Status print_top(const TopOptions& options, Output& out) {
  const auto refresh = [&](LiveTable& table) {
    absl::Status status = table.refresh(options.collector, kPatienceForNames);
    table.sort(options.order);
    return status;
  };
  // A rate takes two updates, and an idle process sends two a second.
  const auto wait_for_updates = [] { std::this_thread::sleep_for(std::chrono::milliseconds(700)); };

  LiveTable processes = LiveTable::of_processes(options);
  if (absl::Status status = refresh(processes); !status.ok()) return status;
  if (options.order == SortOrder::kRate) {
    wait_for_updates();
    if (absl::Status status = refresh(processes); !status.ok()) return status;
  }
  std::vector<LiveTable> details;
  for (const LiveRow& row :
       std::span(processes.rows()).first(std::min(kProcessesInDetail, processes.rows().size()))) {
    std::optional<LiveTable> scopes = processes.behind(row);
    if (!scopes || !refresh(*scopes).ok()) continue;
    const auto all = std::ranges::find(scopes->rows(), TableRow::Kind::kAllScopes, &LiveRow::kind);
    if (all == scopes->rows().end()) continue;
    LiveTable sites = *scopes->behind(*all);
    if (!refresh(sites).ok()) continue;
    details.push_back(*std::move(scopes));
    details.push_back(std::move(sites));
  }
  if (!processes.rows().empty()) wait_for_updates();

  if (absl::Status status = refresh(processes); !status.ok()) return status;
  if (processes.rows().empty() && options.pids.size() + options.services.size() != 0) {
    return absl::NotFoundError("no such process that you may control is connected");
  }
  print_table(processes, SIZE_MAX, out);
  if (processes.rows().empty()) out << "No process is connected.\n";
  // A process may have ended meanwhile.
  for (LiveTable& table : details) {
    if (refresh(table).ok()) print_table(table, kRowsInDetail, out);
  }
  return absl::OkStatus();
}

}  // namespace heapledger::analysis
