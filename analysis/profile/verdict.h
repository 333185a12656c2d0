// The answer in plain words, and what qualifies it.
#pragma once

#include <string>
#include <vector>

#include "analysis/profile/summary.h"

namespace heapledger::analysis {

enum class Health : uint8_t { kClean, kUncertain, kBad };

struct Verdict {
  Health health = Health::kClean;
  std::string text;                // One to four short sentences.
  std::vector<std::string> notes;  // What could not be seen, named or checked, and why.
};

Verdict verdict_on(const Profile& profile, const Summary& summary, const View& view);

// Why the profile may lack allocations or findings, as phrases; empty if it is whole.
std::vector<std::string> gaps_in(const Profile& profile);

// "exited with 0", "was killed by SIGSEGV"
std::string ending_phrase(const ledger::Process& process);

std::string signal_name(uint32_t signal);

// The file name of what the process ran.
std::string program_name(const ledger::Process& process);

}  // namespace heapledger::analysis
