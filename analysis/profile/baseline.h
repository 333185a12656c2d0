// Holds each process against a baseline, and finds what a new one would say.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "analysis/profile/process_profile.h"
#include "analysis/rules/baseline_file.h"

namespace heapledger::analysis {

struct BaselineUse {
  const BaselineEntry* entry = nullptr;
  bool is_used = false;
  uint64_t excess = 0;  // The most that a process had, if that was too much.
};

class BaselineJudge {
 public:
  explicit BaselineJudge(std::span<const BaselineEntry> entries);

  // Once its growth is judged and its rules are applied. What is within an entry becomes
  // suppressed. What is beyond one stays, whole.
  void apply(ProcessProfile& process);

  [[nodiscard]] const std::vector<BaselineUse>& uses() const { return uses_; }
  // Of the processes so far, whatever the entries cover.
  [[nodiscard]] const std::map<KnownCause, uint64_t>& amounts() const { return amounts_; }
  // The part of what stayed that the entries allow.
  [[nodiscard]] uint64_t allowed_of_excess(std::string_view kind) const;

 private:
  struct Load;
  using Loads = std::vector<Load*>;

  void match_in_order(Loads& loads, std::vector<BaselineUse*>& free_entries);
  void match_sums(Loads& loads, std::vector<BaselineUse*>& free_entries);
  void settle(const Loads& loads, std::span<BaselineUse* const> entries);

  std::vector<BaselineUse> uses_;
  std::map<KnownCause, uint64_t> amounts_;
  std::map<std::string, uint64_t, std::less<>> allowed_of_excess_;
};

}  // namespace heapledger::analysis
