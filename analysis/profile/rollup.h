// Adds up sites. Every figure that is shown or checked for a group of sites is a row from here.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "analysis/profile/site_table.h"

namespace heapledger::analysis {

// Equal for the sites that belong in one row. Sites of different heaps never do.
uint64_t key_of(const Site& site, Grouping grouping);

// Leaves a site out by returning nothing.
using RowKey = std::function<std::optional<uint64_t>(const Site&)>;

// A row for each key and heap, in the order of their first sites.
std::vector<Total> rollup(const ProcessProfile& process, const RowKey& key, History history);
std::vector<Total> rollup(const ProcessProfile& process, Grouping grouping, History history);

// What was outstanding at another moment, and nothing else; from the largest row. Its `site` is the
// one that held the most.
std::vector<Total> rollup_at(const ProcessProfile& process, size_t moment, const RowKey& key);

// The row that has only this site.
Total total_of(const ProcessProfile& process, const Site& site);

// Fills in the process's scopes and heaps from its sites.
void add_totals(ProcessProfile& process, History history);

// In bytes a second, in all heaps and parts of resident memory.
uint64_t counted_growth_of(const ProcessProfile& process);

// Adds up the rows of several processes. Their rates add up only while they run side by side.
class TotalOverProcesses {
 public:
  void add(const ProcessProfile& process, const Total& row);
  [[nodiscard]] Total total() const;

 private:
  struct Stretch {
    uint64_t start_us = 0;
    uint64_t end_us = 0;
    uint64_t bytes_per_second = 0;
  };

  Total sum_;
  std::vector<Stretch> growing_;
};

}  // namespace heapledger::analysis
