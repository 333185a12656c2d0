// What was and was not observed of one process. Whatever says that something is absent asks here
// first, through assurance.h. docs/gates.md gives the rules in words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

// The questions that a run can answer with "none" or "no more than".
enum class Question : uint8_t { kAmounts, kLeaks, kCorruption, kGrowth, kCount };

// Why a process cannot answer one.
enum class Gap : uint8_t {
  kNone,
  kNotRecorded,
  kBlindSpot,
  kEndLost,
  kUnseenExit,  // By a raw system call, as far as anyone knows.
  kUnseenExec,
  kKilled,
  kStillRunning,
  // Those above make a run incomplete. The rest follow from how it was meant to be recorded.
  kSnapshot,
  kNoScan,
  kNoCanaries,  // It was joined late.
  kReplaced,    // By exec, which leaves no heap to lose blocks in.
  kTooShort,
  kFewUpdates,
  kCount,
};

constexpr bool makes_incomplete(Gap gap) { return gap != Gap::kNone && gap <= Gap::kStillRunning; }

// These are no obstacle in the program itself, which may leave the work to a child or to its next
// image.
constexpr bool leaves_it_to_others(Gap gap) { return gap >= Gap::kReplaced; }

// As in JSON.
std::string_view gap_name(Gap gap);

struct Coverage {
  bool is_program = false;  // The user started it, or it is a later image of that process.
  Gap allocations = Gap::kNone;
  Gap last_amounts = Gap::kNone;
  Gap scan = Gap::kNone;
  Gap final_sweep = Gap::kNone;
  Gap growth = Gap::kNone;
  bool is_sampled = false;
  bool is_joined_late = false;
  bool became_unrecorded = false;
  std::vector<std::string> missing_processes;  // What it started or became.

  // These come from its sites, and leave out what no gate counts.
  uint64_t missable_bytes_per_second = 0;  // By sampling, in all heaps.
  uint64_t late_rise_bytes = 0;
  uint64_t late_rise_missing_us = 0;  // How much longer the run would have had to be.
  uint64_t few_samples_bytes = 0;
  uint64_t replacing_bytes = 0;
  size_t cut_stacks = 0;        // Sites that hold something, and may lack their outer frames.
  size_t ownerless_stacks = 0;  // Those of them that end before any frame that could own the bytes.

  [[nodiscard]] Gap gap_for(Question question) const;
};

// Where a process stands among the others of its ledger.
struct Standing {
  bool is_program = true;
  bool has_next_image = false;
};

// All but what comes from the sites.
Coverage coverage_of(const ledger::Process& process, Standing standing);

bool has_note(const ledger::Process& process, wire::NoteKind kind);

}  // namespace heapledger::analysis
