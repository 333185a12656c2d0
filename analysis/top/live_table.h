// One table of `top`: fetched from the collector, sorted, and laid out as lines.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/live/table_row.h"
#include "collector/daemon/control.h"

namespace heapledger::analysis {

enum class SortOrder : uint8_t { kBytes, kRate, kGrowth, kFindings, kName };

struct TopOptions {
  daemon::Collector collector;
  std::string pids;  // These two as in daemon::Command.
  std::string services;
  SortOrder order = SortOrder::kBytes;
};

struct LiveRow : TableRow {
  std::optional<uint64_t> bytes_per_second;  // Allocated, over the last second or two.

  // The same in every refresh.
  [[nodiscard]] std::pair<Kind, uint64_t> key() const;
};

class LiveTable {
 public:
  static LiveTable of_processes(const TopOptions& options);
  // What lies behind a row of this table, if anything does.
  [[nodiscard]] std::optional<LiveTable> behind(const LiveRow& row) const;

  // Leaves no rows if it fails. `patience` is for names.
  absl::Status refresh(const daemon::Collector& collector, std::chrono::milliseconds patience);
  void sort(SortOrder order);

  [[nodiscard]] const std::vector<LiveRow>& rows() const { return rows_; }
  [[nodiscard]] const std::string& title() const { return title_; }
  [[nodiscard]] const std::string& remark() const { return answer_->remark; }
  // These are printable. On a narrow screen, processes have fewer columns.
  [[nodiscard]] std::string heading(bool is_narrow = false) const;
  [[nodiscard]] std::string line(const LiveRow& row, bool is_narrow = false) const;

 private:
  struct Mark {
    uint64_t time_us = 0;
    uint64_t allocated_bytes = 0;
    uint64_t unattributed_bytes = 0;  // Allocated by then, and perhaps added to this row later.
  };

  LiveTable() = default;
  void add_rates();

  daemon::Command command_;
  SortOrder order_ = SortOrder::kBytes;
  std::string pids_;
  std::string services_;
  std::string scope_;
  std::string title_;
  std::unique_ptr<daemon::Answer> answer_ =
      std::make_unique<daemon::Answer>();  // Rows point into it.
  std::vector<LiveRow> rows_;
  std::map<std::pair<TableRow::Kind, uint64_t>, std::array<Mark, 2>> marks_;  // The older first.
};

}  // namespace heapledger::analysis
