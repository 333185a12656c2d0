#include <gtest/gtest.h>

#include <deque>

#include "collector/ledger/stack.h"
#include "collector/supervisor/pinpoint.h"

namespace heapledger::supervisor {
namespace {

using wire::FindingKind;
using wire::GuardSide;

struct Fault {
  FindingKind kind;
  uint64_t allocated_at;
  uint64_t accessed_at = 0;  // In a library that only the accesses bring up.
};

ledger::Ledger ledger_with(const std::vector<Fault>& faults) {
  ledger::Process process;
  process.max_frames = 8;
  process.modules.resize(2);
  process.modules[1].path = "/bin/app";
  const auto stack_at = [&](size_t module, uint64_t offset) {
    process.nodes.push_back({0, static_cast<uint32_t>(process.locations.size())});
    process.locations.push_back({static_cast<uint32_t>(module), offset});
    return static_cast<uint32_t>(process.nodes.size() - 1);
  };
  for (const Fault& fault : faults) {
    wire::Finding& facts = process.findings.emplace_back().facts;
    facts.kind = fault.kind;
    facts.count = 1;
    facts.has_block = true;
    facts.allocated.stack = stack_at(1, fault.allocated_at);
    if (fault.accessed_at == 0) continue;
    process.modules.emplace_back().path = "/lib/kernel.so";
    facts.accessed_stack = stack_at(process.modules.size() - 1, fault.accessed_at);
    facts.noticed = wire::Noticed::kAtWrite;
  }
  return {{process}, {}, {}};
}

struct Outcome {
  ledger::Process process;
  std::vector<std::pair<size_t, GuardSide>> runs;  // How many sites each guarded.

  [[nodiscard]] uint64_t accessed_at(size_t finding) const {
    const uint32_t stack = process.findings.at(finding).facts.accessed_stack;
    return process.locations.at(process.nodes.at(stack).location).offset;
  }
  [[nodiscard]] bool notes(size_t index, const char* words) const {
    return process.notes.at(index).text.find(words) != std::string::npos;
  }
};

Outcome search(const std::vector<Fault>& first, std::deque<std::vector<Fault>> later) {
  ledger::Ledger ledger = ledger_with(first);
  Outcome outcome;
  const auto run = [&](const std::string& guard, GuardSide side) -> absl::StatusOr<ledger::Ledger> {
    size_t sites = 0;
    EXPECT_TRUE(wire::for_each_guard_rule(guard, [&](const wire::GuardRule&) { ++sites; }));
    outcome.runs.emplace_back(sites, side);
    if (later.empty()) return absl::CancelledError("interrupted");
    ledger::Ledger again = ledger_with(later.front());
    later.pop_front();
    return again;
  };
  pinpoint(ledger, run, "which had no input");
  outcome.process = ledger.processes.at(0);
  return outcome;
}

TEST(Pinpoint, RunsUntilEverySiteIsReachedOnItsOwnSide) {
  const Outcome outcome = search(
      {{FindingKind::kOverflow, 1}, {FindingKind::kUnderflow, 2}, {FindingKind::kUseAfterFree, 3}},
      {{{FindingKind::kOverflow, 1, 11}},
       {{FindingKind::kOverflow, 1}, {FindingKind::kUseAfterFree, 3, 33}},
       {{FindingKind::kUnderflow, 2, 22}}});
  EXPECT_EQ(outcome.runs,
            (decltype(outcome.runs){
                {2, GuardSide::kRear}, {1, GuardSide::kRear}, {1, GuardSide::kFront}}));
  ASSERT_EQ(outcome.process.findings.size(), 3U);
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(outcome.accessed_at(i), 11 * (i + 1));
  EXPECT_EQ(outcome.process.modules.size(), 3U);
  EXPECT_TRUE(outcome.process.notes.empty());
}

TEST(Pinpoint, DoesNotRunForWhatIsAlreadyExplained) {
  EXPECT_TRUE(
      search({{FindingKind::kOverflow, 1, 11}, {FindingKind::kDoubleFree, 2}}, {}).runs.empty());
}

TEST(Pinpoint, SaysWhyItFoundNothing) {
  const Fault overflow{FindingKind::kOverflow, 1};
  EXPECT_TRUE(search({overflow}, {}).notes(0, "interrupted"));
  EXPECT_TRUE(search({overflow}, {{overflow}, {}}).notes(0, "padding"));
  EXPECT_TRUE(search({overflow}, {{{FindingKind::kOverflow, 2, 22}}})
                  .notes(0, "did not reproduce in a guarded run, which had no input"));
  const Outcome other_kind = search({overflow}, {{{FindingKind::kUseAfterFree, 1, 11}}});
  EXPECT_TRUE(other_kind.notes(0, "earlier use after free"));
  EXPECT_EQ(other_kind.accessed_at(0), 0U);
}

}  // namespace
}  // namespace heapledger::supervisor
