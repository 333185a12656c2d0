#include "analysis/profile/assurance.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/rules/utilities.h"

namespace heapledger::analysis {
namespace {

using Processes = std::vector<const ProcessProfile*>;
using ByGap = std::map<Gap, Processes>;

std::string few_of(const std::set<std::string>& names) {
  return first_few(std::vector(names.begin(), names.end()), 2);
}

// "the program", "worker (pid 7)" or "3 processes (cc and ld)"
std::string subject(const Profile& profile, const Processes& processes) {
  if (profile.processes().size() == 1) return "the program";
  if (processes.size() == 1) return processes.front()->label();
  std::set<std::string> names;
  for (const ProcessProfile* process : processes) names.insert(process->name());
  return cat(counted(processes.size(), "process"), " (", few_of(names), ")");
}

std::string gap_clause(Gap gap, const std::string& who) {
  switch (gap) {
    case Gap::kNotRecorded:
      return cat("nothing was recorded of ", who);
    case Gap::kBlindSpot:
      return cat("allocations of ", who, " could not be seen");
    case Gap::kEndLost:
      return cat("the end of ", who, " is not recorded");
    case Gap::kUnseenExit:
      return cat(who, " exited in a way that skips the final check of the heap");
    case Gap::kUnseenExec:
      return cat(who, " called exec in a way that skips the final check of the heap");
    case Gap::kKilled:
      return cat("a signal ended ", who, " before the final check of the heap");
    case Gap::kNoScan:
      return cat("no leak scan ran for ", who);
    case Gap::kNoCanaries:
      return cat("attach cannot check the blocks of ", who, " for damage");
    case Gap::kTooShort:
      return cat(who, " ran too briefly to show growth");
    case Gap::kFewUpdates:
      return cat(
          who, " sent too few updates to show growth (it needs a longer run, or the timer thread)");
    default:
      return cat(who, " had not ended");
  }
}

// For the gaps, and for the processes that are missing altogether.
std::vector<std::string> gap_clauses(const Profile& profile, const ByGap& gaps) {
  std::vector<std::string> clauses;
  for (const auto& [gap, processes] : gaps) {
    clauses.push_back(gap_clause(gap, subject(profile, processes)));
  }
  std::set<std::string> missing;
  for (const ProcessProfile& process : profile.processes()) {
    for (const std::string& name : process.coverage.missing_processes) {
      missing.emplace(base_name(name));
    }
  }
  if (!missing.empty()) clauses.push_back(gap_clause(Gap::kNotRecorded, few_of(missing)));
  return clauses;
}

// The processes that the run was made for: all, unless utilities ran something else.
Processes purpose_of(const Profile& profile) {
  Processes all;
  Processes others;
  bool has_missing = false;
  for (const ProcessProfile& process : profile.processes()) {
    all.push_back(&process);
    if (!is_script_utility(program_name(*process.record))) others.push_back(&process);
    has_missing |= !process.coverage.missing_processes.empty();
  }
  return others.empty() && !has_missing ? all : others;
}

std::string too_short_clause(const Profile& profile, const Processes& processes) {
  uint64_t longest_us = 0;
  for (const ProcessProfile* process : processes) {
    longest_us = std::max(longest_us, watched_us(process->record->moments));
  }
  return cat(gap_clause(Gap::kTooShort, subject(profile, processes)), " (",
             processes.size() == 1 ? "" : "at most ", format_seconds(longest_us),
             "; it takes at least ", format_seconds(kShortestRunUs), ")");
}

std::string obstacle_to(Question question, const Profile& profile) {
  if (!is_anything_recorded(profile)) return "nothing was recorded";
  if (!profile.ledger().losses.empty()) return join_words(profile.ledger().losses);
  ByGap of_program;
  for (const ProcessProfile& process : profile.processes()) {
    const Coverage& coverage = process.coverage;
    if (!coverage.is_program) continue;
    if (coverage.became_unrecorded) return "it became a program that was not recorded";
    const Gap gap = coverage.gap_for(question);
    if (gap != Gap::kNone && !leaves_it_to_others(gap)) of_program[gap].push_back(&process);
  }
  if (!of_program.empty()) {
    const auto& [gap, processes] = *of_program.begin();
    return gap_clause(gap, subject(profile, processes));
  }
  ByGap gaps;
  for (const ProcessProfile* process : purpose_of(profile)) {
    const Gap gap = process->coverage.gap_for(question);
    if (gap == Gap::kNone) return "";
    if (gap != Gap::kReplaced) gaps[gap].push_back(process);
  }
  const auto too_short = gaps.extract(Gap::kTooShort);
  std::vector<std::string> clauses = gap_clauses(profile, gaps);
  if (too_short) clauses.push_back(too_short_clause(profile, too_short.mapped()));
  return join_words(clauses);
}

void add_limits_of_method(const Profile& profile, Question question,
                          std::vector<std::string>& limits) {
  const bool is_sampled = std::ranges::any_of(
      profile.processes(), [](const auto& process) { return process.coverage.is_sampled; });
  if (is_sampled && (question == Question::kLeaks || question == Question::kCorruption)) {
    limits.emplace_back("only the sampled blocks were checked");
  }
  if (is_joined_late(profile)) limits.emplace_back("blocks from before the attach are unknown");
  const size_t ownerless = total_of(profile, &Coverage::ownerless_stacks);
  if (question == Question::kAmounts && ownerless != 0) {
    limits.push_back(cat("--max-frames cut off the owner of ", counted(ownerless, "site")));
  }
  if (question != Question::kGrowth) return;
  if (const uint64_t bytes = total_of(profile, &Coverage::late_rise_bytes)) {
    limits.push_back(cat("a rise of ", format_bytes(bytes), " was too short to judge (",
                         time_to_judge(profile), ")"));
  }
  if (std::string missable = missable_growth(profile); !missable.empty()) {
    limits.push_back(std::move(missable));
  }
}

}  // namespace

Assurance assurance_of(const Profile& profile, Question question) {
  Assurance assurance;
  assurance.obstacle = obstacle_to(question, profile);
  ByGap gaps;
  for (const ProcessProfile& process : profile.processes()) {
    const Gap gap = process.coverage.gap_for(question);
    if (gap == Gap::kReplaced) continue;
    ++(gap == Gap::kNone ? assurance.checked : assurance.unchecked);
    // Nobody expects the steps of a script, or an image on the way to another, to last.
    const bool is_expected =
        gap == Gap::kTooShort && (process.coverage.scan == Gap::kReplaced ||
                                  is_script_utility(program_name(*process.record)));
    if (gap != Gap::kNone && !is_expected) gaps[gap].push_back(&process);
  }
  if (!assurance.holds()) return assurance;
  assurance.limits = gap_clauses(profile, gaps);
  add_limits_of_method(profile, question, assurance.limits);
  return assurance;
}

std::string_view question_name(Question question) {
  return std::array{"budget", "leak", "finding", "growth"}[static_cast<size_t>(question)];
}

std::vector<std::string> gaps_in(const Profile& profile) {
  if (profile.processes().empty()) return {"the ledger holds no process"};
  ByGap gaps;
  for (const ProcessProfile& process : profile.processes()) {
    // The final sweep is what needs the most of a process.
    const Gap gap = process.coverage.gap_for(Question::kCorruption);
    if (makes_incomplete(gap)) gaps[gap].push_back(&process);
  }
  std::vector<std::string> clauses = gap_clauses(profile, gaps);
  clauses.insert(clauses.end(), profile.ledger().losses.begin(), profile.ledger().losses.end());
  return clauses;
}

bool is_anything_recorded(const Profile& profile) {
  return std::ranges::any_of(profile.processes(), [](const ProcessProfile& process) {
    return process.coverage.allocations != Gap::kNotRecorded;
  });
}

bool is_joined_late(const Profile& profile) {
  return std::ranges::any_of(profile.processes(), [](const ProcessProfile& process) {
    return process.coverage.is_joined_late;
  });
}

bool is_too_short_for_growth(const Profile& profile) {
  const Processes processes = purpose_of(profile);
  return !processes.empty() && std::ranges::all_of(processes, [](const ProcessProfile* process) {
    return process->coverage.gap_for(Question::kGrowth) == Gap::kTooShort;
  });
}

std::string time_to_judge(const Profile& profile) {
  uint64_t longest_us = 0;
  for (const ProcessProfile& process : profile.processes()) {
    longest_us = std::max(longest_us, process.coverage.late_rise_missing_us);
  }
  return cat("another ", format_seconds(longest_us), " of work would tell");
}

std::string missable_growth(const Profile& profile) {
  uint64_t fastest = 0;
  for (const ProcessProfile& process : profile.processes()) {
    fastest = std::max(fastest, process.coverage.missable_bytes_per_second);
  }
  if (fastest == 0) return "";
  return cat("sampling could have missed growth of up to ", format_bytes(fastest), "/s",
             profile.processes().size() == 1 ? "" : " in a process");
}

}  // namespace heapledger::analysis
