// A report or a diff as a list of stacks with numbers, which is what flame graphs are made of.
#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff_report.h"
#include "analysis/report/report.h"

namespace heapledger::analysis {

struct WeightedStack {
  const ProcessProfile* process = nullptr;
  const Site* site = nullptr;
  Amount allocated;    // In a diff, nothing.
  Amount outstanding;  // In a diff, of the new run.
  Amount before;       // In a diff, what the old run had outstanding.

  void expand(Stack& stack) const { process->expand(site->where.stack, stack); }
  [[nodiscard]] const std::string& scope() const {
    return process->scope_table()[site->scope].name;
  }
};

// The sites that the view lists, of the one heap that it chooses.
std::vector<WeightedStack> weighted_stacks(const Report& report);
std::vector<WeightedStack> weighted_stacks(const DiffReport& report);

// One line a stack, as flamegraph.pl reads them: the scope, the frames from the outermost, and the
// outstanding bytes. A diff has the old and the new bytes.
void write_folded(const std::vector<WeightedStack>& stacks, bool is_diff, Output& out);

// A gzipped profile.proto. A diff's samples are the new run's amounts less the old one's.
void write_pprof(const std::vector<WeightedStack>& stacks, const Profile& newest, Output& out);

}  // namespace heapledger::analysis
