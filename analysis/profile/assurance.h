// What a whole run may claim to be absent, from the coverage of its processes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"

namespace heapledger::analysis {

// The program itself must answer a question. Its children need not, since scripts run static
// helpers and kill servers; but a script is not enough where nothing that it ran has answered.
struct Assurance {
  std::string obstacle;             // Why the run gives no answer; empty if it gives one.
  std::vector<std::string> limits;  // What an answer leaves out, as clauses.
  size_t checked = 0;               // Processes.
  size_t unchecked = 0;

  [[nodiscard]] bool holds() const { return obstacle.empty(); }
};

Assurance assurance_of(const Profile& profile, Question question);

// "leak", as in --fail-on and in JSON.
std::string_view question_name(Question question);

// Why the profile may lack allocations or findings, as clauses; empty if it is whole.
std::vector<std::string> gaps_in(const Profile& profile);

bool is_anything_recorded(const Profile& profile);
// Whether any process was.
bool is_joined_late(const Profile& profile);

// Whether its length alone keeps the run from showing growth.
bool is_too_short_for_growth(const Profile& profile);

// "another 2.0 s of work would tell", of the rises that were too short to judge.
std::string time_to_judge(const Profile& profile);

// "sampling could have missed growth of up to 1.2 MiB/s", or empty if it could not.
std::string missable_growth(const Profile& profile);

// The sum of one of the coverages' figures.
template <class Figure>
Figure total_of(const Profile& profile, Figure Coverage::*figure) {
  Figure total = 0;
  for (const ProcessProfile& process : profile.processes()) total += process.coverage.*figure;
  return total;
}

}  // namespace heapledger::analysis
