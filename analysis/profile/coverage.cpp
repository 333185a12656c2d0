#include "analysis/profile/coverage.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "analysis/profile/sampling.h"
#include "analysis/profile/trend.h"

namespace heapledger::analysis {
namespace {

Gap final_sweep_gap(const ledger::Process& process) {
  switch (process.ending) {
    case wire::Ending::kExit:
      return process.made_final_sweep ? Gap::kNone : Gap::kUnseenExit;
    case wire::Ending::kSignal:
      return process.made_final_sweep && process.status != SIGKILL ? Gap::kNone : Gap::kKilled;
    case wire::Ending::kExec:
      return process.made_final_sweep ? Gap::kNone : Gap::kUnseenExec;
    case wire::Ending::kDetached:
      return Gap::kSnapshot;
    default:
      if (process.is_snapshot) return Gap::kSnapshot;
      return process.ending == wire::Ending::kRunning ? Gap::kStillRunning : Gap::kEndLost;
  }
}

// A scan from while the process ran counts only for a snapshot.
Gap scan_gap(const ledger::Process& process, Gap final_sweep) {
  if (process.ending == wire::Ending::kExec) return Gap::kReplaced;
  if (makes_incomplete(final_sweep)) return final_sweep;
  return process.scan ? Gap::kNone : Gap::kNoScan;
}

Gap growth_gap(const ledger::Process& process, const Coverage& known) {
  // A child that is killed sends no end either, and its growth until then is known.
  if (known.is_program && known.final_sweep == Gap::kEndLost) return Gap::kEndLost;
  if (watched_us(process.moments) < kShortestRunUs) {
    // Without its last update, nobody knows how long it ran.
    return known.last_amounts != Gap::kNone ? known.last_amounts : Gap::kTooShort;
  }
  // Estimates come with a bound that covers this.
  return !known.is_sampled && has_too_few_moments(process) ? Gap::kFewUpdates : Gap::kNone;
}

}  // namespace

std::string_view gap_name(Gap gap) {
  constexpr std::array<std::string_view, static_cast<size_t>(Gap::kCount)> kNames = {
      "checked",     "not_recorded", "blind_spot",    "end_lost",   "unseen_exit",
      "unseen_exec", "killed",       "still_running", "snapshot",   "no_scan",
      "no_canaries", "replaced",     "too_short",     "few_updates"};
  return kNames[static_cast<size_t>(gap)];
}

Gap Coverage::gap_for(Question question) const {
  if (allocations != Gap::kNone) return allocations;
  return std::array{last_amounts, scan, final_sweep, growth}[static_cast<size_t>(question)];
}

Coverage coverage_of(const ledger::Process& process, Standing standing) {
  Coverage coverage;
  coverage.is_program = standing.is_program;
  coverage.is_sampled = is_sampled(process);
  coverage.final_sweep = final_sweep_gap(process);
  coverage.scan = scan_gap(process, coverage.final_sweep);
  if (makes_incomplete(coverage.final_sweep) && process.ending != wire::Ending::kExec) {
    coverage.last_amounts = coverage.final_sweep;
  }
  coverage.growth = growth_gap(process, coverage);
  coverage.is_joined_late = process.is_joined_late;
  if (process.is_joined_late && !makes_incomplete(coverage.final_sweep))
    coverage.final_sweep = Gap::kNoCanaries;
  if (process.moments.empty()) {
    coverage.allocations = Gap::kNotRecorded;
    return coverage;
  }

  std::vector<std::string>& missing = coverage.missing_processes;
  for (const ledger::Note& note : process.notes) {
    if (note.kind == wire::NoteKind::kMissingProcess) {
      missing.push_back(note.subject);
    } else if (note.kind == wire::NoteKind::kBlindSpot) {
      coverage.allocations = Gap::kBlindSpot;
    }
  }
  coverage.became_unrecorded = process.ending == wire::Ending::kExec && !standing.has_next_image;
  if (coverage.became_unrecorded && !process.next_program.empty() &&
      std::ranges::find(missing, process.next_program) == missing.end()) {
    missing.push_back(process.next_program);
  }
  return coverage;
}

bool has_note(const ledger::Process& process, wire::NoteKind kind) {
  return std::ranges::find(process.notes, kind, &ledger::Note::kind) != process.notes.end();
}

}  // namespace heapledger::analysis
