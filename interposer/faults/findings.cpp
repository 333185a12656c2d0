#include "interposer/faults/findings.h"

#include <algorithm>

#include "interposer/platform/safe_memory.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/process/events.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/threads/sites.h"

namespace heapledger::findings {
namespace {

constinit StableVector<Stored, 6, 12> all_findings;
constinit WordMap number_by_key HEAPLEDGER_GUARDED_BY(records_lock);

// Without a block, the site is the offending call.
uint64_t key_of(const wire::Finding& facts) {
  const uint32_t stack = facts.has_block ? facts.allocated.stack : facts.accessed_stack;
  return uint64_t{stack} << 8 | static_cast<uint64_t>(facts.kind) << 1 | 1;
}

void describe(Stored& stored, const wire::Finding& facts, uintptr_t damage) {
  const wire::Finding before = stored.facts;
  stored.facts = facts;
  stored.facts.number = before.number;
  stored.facts.count = before.count;
  stored.facts.victim_count = before.victim_count;
  stored.facts.time_us = elapsed_us();
  // The bytes may be private, so a ledger from production holds none.
  const bool keep_bytes = damage != 0 && process.mode == wire::Mode::kFull;
  const size_t bytes = keep_bytes ? std::min(stored.damaged_bytes.size(), facts.extent) : 0;
  stored.damaged_count =
      static_cast<uint32_t>(safe_copy(stored.damaged_bytes.data(), damage, bytes));
}

}  // namespace

wire::Finding about(wire::FindingKind kind, const Block& block, Occasion occasion) {
  wire::Finding facts;
  facts.kind = kind;
  facts.noticed = occasion.noticed;
  facts.noticed_stack = occasion.stack;
  facts.address = block.user;
  facts.has_block = block.tag.site() != 0;
  if (facts.has_block) {
    facts.size = block.size;
    facts.allocated = sites::get(block.tag.site());
  }
  return facts;
}

Receipt store(const wire::Finding& facts, uintptr_t damage) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked) return {};
  auto number = static_cast<uint32_t>(number_by_key.find(key_of(facts)));
  const bool is_new = number == 0;
  if (is_new) number = all_findings.append({});
  if (number == 0) {
    notes::add(wire::NoteKind::kOther, "There were more findings than could be kept.");
    return {};
  }
  number_by_key.set(key_of(facts), number);
  Stored& stored = all_findings[number];
  stored.facts.number = number;
  // A later occurrence is the better example if it names the instruction.
  if (is_new || (stored.facts.accessed_stack == 0 && facts.accessed_stack != 0)) {
    describe(stored, facts, damage);
  }
  // The damage that a copy has done is no further occurrence.
  if (!stored.facts.is_copy() || facts.accessed_stack != 0) ++stored.facts.count;
  ++stored.version;
  return {number, is_new};
}

void add_victim(uint32_t number, wire::Victim victim) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked || number == 0 || number > count()) return;
  Stored& stored = all_findings[number];
  if (stored.facts.count > 1) return;  // The details are those of the first occurrence.
  victim.finding = number;
  if (stored.facts.victim_count < stored.victims.size()) {
    stored.victims[stored.facts.victim_count] = victim;
  }
  ++stored.facts.victim_count;
  ++stored.version;
}

void announce(Receipt receipt) { events::finding_made(receipt.number, receipt.is_new); }

uint32_t count() { return all_findings.size(); }

std::optional<Stored> get(uint32_t number) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked || number == 0 || number > count()) return std::nullopt;
  return all_findings[number];
}

HEAPLEDGER_RUNS_ALONE void forget_all() {
  all_findings.clear();
  number_by_key.clear();
}

}  // namespace heapledger::findings
