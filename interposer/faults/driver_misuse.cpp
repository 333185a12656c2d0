#include "interposer/faults/driver_misuse.h"

#include "interposer/accounts/sampling.h"
#include "interposer/accounts/site_table.h"
#include "interposer/blocks/shadow.h"
#include "interposer/faults/findings.h"
#include "interposer/faults/places.h"

namespace heapledger::driver_misuse {
namespace {

using driver_blocks::Kind;
using wire::FindingKind;
using wire::Place;

void describe(wire::Finding& facts, uintptr_t address, Place place,
              const driver_blocks::Block& block) {
  facts.address = address;
  facts.place = place;
  facts.has_block = block.site != 0;
  facts.freed_stack = block.freed_stack;
  if (!facts.has_block) return;
  facts.size = block.size;
  facts.offset = static_cast<int64_t>(address - block.key);
  facts.allocated = sites::get(block.site);
}

wire::Finding about_release(FindingKind kind, uint32_t stack) {
  wire::Finding facts;
  facts.kind = kind;
  facts.released_by = wire::Entry::kDriver;
  facts.accessed_stack = stack;
  return facts;
}

// In sample mode a search would mostly be long, and in vain.
bool runs_out_of_host_block(Range bytes, wire::Finding& facts) {
  if (sampling::is_on() && !shadow::is_live(shadow::state(bytes.begin))) return false;
  const Block quick = live_block_holding(bytes.begin);
  if (quick.user == 0 || bytes.end <= quick.user + quick.size) return false;
  const Located located = locate(bytes.begin, 1);
  describe_place(facts, bytes.begin, located);
  return located.block.user == quick.user && located.block.size == quick.size;
}

}  // namespace

void check_copy(Range bytes, wire::Noticed side, bool may_be_on_host,
                FunctionRef<uint32_t()> stack) {
  wire::Finding facts;
  if (const auto block = driver_blocks::holding(bytes.begin)) {
    // Neighbouring reservations may be used as one.
    if (block->kind != Kind::kMemory || bytes.end <= block->bytes().end) return;
    describe(facts, bytes.begin, Place::kInsideBlock, *block);
  } else if (!may_be_on_host || !runs_out_of_host_block(bytes, facts)) {
    return;
  }
  if (!facts.has_block) return;
  facts.kind = FindingKind::kOverflow;
  facts.noticed = side;
  facts.place = Place::kPastBlock;
  facts.address += facts.size - facts.offset;
  facts.offset = static_cast<int64_t>(facts.size);
  facts.extent = bytes.end - facts.address;
  facts.accessed_stack = stack();
  findings::announce(findings::store(facts));
}

void report_release(Kind kind, uintptr_t address, bool was_refused, uint32_t stack) {
  wire::Finding facts = about_release(FindingKind::kInvalidFree, stack);
  const auto around = driver_blocks::holding(address);
  const auto other =
      driver_blocks::find(kind == Kind::kMemory ? Kind::kRegistered : Kind::kMemory, address);
  if (other && !other->is_orphan) return report_mismatch(*other, stack);
  if (const auto freed = driver_blocks::last_freed(kind, address)) {
    facts.kind = FindingKind::kDoubleFree;
    describe(facts, address, Place::kFreedBlock, *freed);
  } else if (around && around->kind == Kind::kMemory) {
    describe(facts, address, Place::kInsideBlock, *around);
  } else {
    const Located located = locate(address, 0);
    if (!was_refused && (located.place == Place::kUnknown || located.place == Place::kNull)) return;
    describe_place(facts, address, located);
  }
  findings::announce(findings::store(facts));
}

void report_mismatch(const driver_blocks::Block& block, uint32_t stack) {
  wire::Finding facts = about_release(FindingKind::kMismatchedFree, stack);
  describe(facts, block.key, Place::kNone, block);
  if (facts.has_block) findings::announce(findings::store(facts));
}

}  // namespace heapledger::driver_misuse
