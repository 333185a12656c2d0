#include "analysis/top/live_table.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"
#include "collector/ledger/item_bytes.h"

namespace heapledger::analysis {
namespace {

using daemon::Verb;
using Kind = TableRow::Kind;

// An idle process sends an update twice a second.
bool is_silent(const TableRow& row) { return row.process.silent_us > 2'000'000; }

uint64_t sort_figure(const LiveRow& row, SortOrder order) {
  switch (order) {
    case SortOrder::kBytes:
      return row.total.outstanding.bytes + row.other_heaps_bytes;
    case SortOrder::kRate:
      return row.bytes_per_second.value_or(0);
    case SortOrder::kGrowth:
      return row.total.counted_per_second;
    case SortOrder::kFindings:
      return row.findings;
    default:
      return 0;
  }
}

std::string trend_cell(const TableRow& row) {
  if (is_silent(row)) return cat("silent ", row.process.silent_us / 1'000'000, " s");
  if (const uint64_t rate = row.total.counted_per_second) return cat("+", format_bytes(rate), "/s");
  if (const uint64_t rate = row.total.bytes_per_second) return cat("(+", format_bytes(rate), "/s)");
  if (row.is_incomplete) return "incomplete";
  if (row.total.missable_per_second != 0)
    return cat("<", format_bytes(row.total.missable_per_second), "/s");
  return std::string(trend_name(row.total.trend));
}

std::string columns(const std::array<std::string, 5>& cells) {
  return absl::StrFormat("%11s %5s %12s %13s %8s  ", cells[0], cells[1], cells[2], cells[3],
                         cells[4]);
}

// After the five come other heaps and resident memory.
std::string process_columns(const std::array<std::string, 5>& cells, const std::string& other_heaps,
                            const std::string& resident, bool is_narrow, SortOrder order) {
  if (!is_narrow) return columns(cells) + absl::StrFormat("%11s %10s  ", other_heaps, resident);
  return absl::StrFormat("%11s %13s %8s %10s  ", cells[0], cells[order == SortOrder::kRate ? 2 : 3],
                         cells[4], resident);
}

}  // namespace

// One site may have findings of several kinds.
std::pair<Kind, uint64_t> LiveRow::key() const {
  return {kind, kind == Kind::kFinding ? stable_hash(label, id) : id};
}

LiveTable LiveTable::of_processes(const TopOptions& options) {
  LiveTable table;
  table.pids_ = options.pids;
  table.services_ = options.services;
  return table;
}

std::optional<LiveTable> LiveTable::behind(const LiveRow& row) const {
  if (row.kind == Kind::kText || row.kind == Kind::kUnattributed || row.kind == Kind::kHeap)
    return std::nullopt;
  LiveTable table;
  // A collector that was started again gives the same serial numbers to other processes.
  table.command_ = {.serial = command_.serial};
  table.pids_ = pids_;
  if (row.kind == Kind::kProcess) {
    table.command_ = {.verb = Verb::kListScopes, .serial = row.id};
    table.pids_ = cat(row.process.pid);
    table.title_ = cat(row.process.pid, " ", truncated(printable(row.label), 30));
  } else if (row.kind == Kind::kScope || row.kind == Kind::kAllScopes) {
    table.command_.verb = Verb::kListSites;
    table.scope_ = row.scope;
    table.title_ = cat(title_, " > ", printable(row.scope.empty() ? row.label : row.scope));
  } else {
    table.command_.verb = Verb::kShowSite;
    table.command_.site = row.id;
    table.title_ = cat(title_, " > site ", hex(row.id, 16));
  }
  return table;
}

absl::Status LiveTable::refresh(const daemon::Collector& collector,
                                std::chrono::milliseconds patience) {
  rows_.clear();
  daemon::Command command = command_;
  command.pids = pids_;
  command.services = services_;
  command.scope = scope_;
  command.patience_ms = static_cast<uint32_t>(patience.count());
  absl::StatusOr<daemon::Answer> answer = send_command(collector, command);
  absl::Status status = answer.status();
  *answer_ = std::move(answer).value_or(daemon::Answer());
  for (std::span rest = ledger::as_bytes(answer_->body); !rest.empty();) {
    if (wire::decode<TableRow>(rest, rows_.emplace_back())) continue;
    rows_.clear();
    return absl::DataLossError("the collector's table cannot be read; is it another version?");
  }
  add_rates();
  return status;
}

void LiveTable::add_rates() {
  constexpr uint64_t kMarkIntervalUs = 1'000'000;
  constexpr double kLargestRate = 1e18;
  std::map<uint32_t, uint64_t> unattributed;  // By heap.
  for (const LiveRow& row : rows_) {
    if (row.kind == Kind::kUnattributed) unattributed[row.heap] = row.total.allocated.bytes;
  }
  const auto earlier = std::exchange(marks_, {});
  for (LiveRow& row : rows_) {
    const Mark now = {row.process.time_us, row.total.allocated.bytes,
                      row.kind == Kind::kScope ? unattributed[row.heap] : 0};
    const auto found = earlier.find(row.key());
    auto [older, newer] = found == earlier.end() ? std::array{now, now} : found->second;
    if (now.time_us >= newer.time_us + kMarkIntervalUs) older = std::exchange(newer, now);
    marks_[row.key()] = {older, newer};
    if (now.time_us <= older.time_us || now.allocated_bytes < older.allocated_bytes) continue;
    const uint64_t added = now.allocated_bytes - older.allocated_bytes;
    if (is_silent(row) || (added != 0 && older.unattributed_bytes > added / 10)) continue;
    row.bytes_per_second = static_cast<uint64_t>(std::min(
        kLargestRate,
        static_cast<double>(added) * 1e6 / static_cast<double>(now.time_us - older.time_us)));
  }
}

void LiveTable::sort(SortOrder order) {
  order_ = order;
  if (command_.verb == Verb::kShowSite) return;
  std::ranges::sort(rows_, {}, [&](const LiveRow& row) {
    const uint64_t bytes = order == SortOrder::kName ? 0 : row.total.outstanding.bytes;
    return std::tuple(row.kind != Kind::kFinding, row.kind != Kind::kAllScopes,
                      row.kind != Kind::kHeap, ~sort_figure(row, order), ~bytes, row.label, row.id);
  });
}

std::string LiveTable::heading(bool is_narrow) const {
  if (command_.verb == Verb::kShowSite) return "";
  const std::array<std::string, 5> titles = {"OUTSTANDING", "ERROR", "ALLOCATING", "TREND",
                                             "FINDINGS"};
  if (command_.verb == Verb::kListProcesses)
    return cat("    PID MODE   ",
               process_columns(titles, "OTHER HEAPS", "RESIDENT", is_narrow, order_),
               "SERVICE: COMMAND");
  return cat(columns(titles), command_.verb == Verb::kListScopes ? "SCOPE" : "SITE");
}

std::string LiveTable::line(const LiveRow& row, bool is_narrow) const {
  std::string label = printable(row.label);
  if (row.kind == Kind::kText) return label;
  const std::string findings = row.findings == 0 ? "-" : format_count(row.findings);
  if (row.kind == Kind::kFinding) return columns({"", "", "", "", findings}) + label;
  const double share = static_cast<double>(row.total.error_bytes) /
                       std::max(1.0, static_cast<double>(row.total.outstanding.bytes));
  const std::array<std::string, 5> cells = {
      format_bytes(row.total.outstanding.bytes),
      row.total.error_bytes == 0 ? "-"
                                 : absl::StrFormat("%.*f%%", share < 0.095 ? 1 : 0, 100 * share),
      row.bytes_per_second ? format_bytes(*row.bytes_per_second) + "/s" : "-", trend_cell(row),
      findings};
  if (command_.verb != Verb::kListProcesses) return columns(cells) + label;
  return absl::StrFormat(
      "%7d %-6s %s%s", row.process.pid, std::string(mode_name(row.process.mode)),
      process_columns(cells, row.other_heaps_bytes == 0 ? "-" : format_bytes(row.other_heaps_bytes),
                      format_bytes(row.resident_bytes), is_narrow, order_),
      label);
}

}  // namespace heapledger::analysis
