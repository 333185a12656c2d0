#include "interposer/faults/bad_release.h"

#include <array>

#include "interposer/elf/link_chain.h"
#include "interposer/faults/examination.h"
#include "interposer/faults/findings.h"
#include "interposer/faults/freed_blocks.h"
#include "interposer/faults/places.h"
#include "interposer/heap/mappings.h"
#include "interposer/heap/program_allocator.h"
#include "interposer/heap/sites.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/process.h"
#include "interposer/stack/frame_rule.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::bad_release {
namespace {

using wire::Place;

// Whether the program's allocator could have returned this pointer, for a block we did not track.
bool could_be_untracked(uintptr_t pointer) {
  const auto mapping = mappings::at(pointer);
  if (mapping && mapping->owner == mappings::Owner::kMimalloc) return false;
  // A wrapper may hand out anything, such as parts of a static buffer while it starts.
  if (!program_allocator::is_glibc()) return true;
  return pointer % block::kAlignment == 0 && is_readable(pointer - 8) &&
         !(mapping && mapping->owner == mappings::Owner::kProgram);
}

// The block that started here and has gone back to its allocator. Its site is 0 if nothing but the
// address is left of it.
std::optional<Located> released_block_at(uintptr_t pointer) {
  if (shadow::state(pointer) != shadow::State::kReleased) return std::nullopt;
  const Locked locked(incarnation().damage_lock);
  const auto block = locked ? identify_released(pointer) : std::nullopt;
  const auto large = freed_blocks::large_block_at(pointer);
  const bool is_large = large && large->block.user == pointer;
  if (block && !(is_large && large->block.size == block->size)) {
    return Located{Place::kFreedBlock, *block, 0};
  }
  if (!block && could_be_untracked(pointer)) return std::nullopt;
  if (is_large) return Located{Place::kFreedBlock, large->block, large->freed_stack};
  return Located{Place::kFreedBlock, {pointer, 0, Tag(), 0}, 0};
}

bool is_operator(std::string_view name) {
  return name.starts_with("_Znw") || name.starts_with("_Zna") || name.starts_with("_Zdl") ||
         name.starts_with("_Zda");
}

// Whether the module's new and delete expressions call our operators, if it has any.
bool find_out_if_it_uses_our_operators(const modules::Module& module) {
  if (module.map == elf::libc()) return true;
  const elf::Object object(*module.map);
  if (object.definition("_Znwm") != nullptr || object.definition("_ZdlPv") != nullptr) return false;
  const Range ours = modules::get(modules::containing(address_of(_DYNAMIC))).extent;
  bool imports_any = false;
  bool binds_elsewhere = false;
  object.for_each_binding([&](const char* name, uintptr_t& slot) {
    if (name[0] != '_' || !is_operator(name)) return;
    const bool is_unbound = module.extent.contains(slot);
    imports_any |= is_unbound || ours.contains(slot);
    binds_elsewhere |= !is_unbound && !ours.contains(slot) && slot != 0;
  });
  // C++ that imports no operator has linked them in statically.
  return !binds_elsewhere && (imports_any || !handles_exceptions(module.frame_index));
}

bool uses_our_operators(uint32_t stack) {
  enum class Answer : uint8_t { kUnknown, kYes, kNo };
  static constinit std::array<Answer, size_t{1} << 16> answers{};
  const uint32_t number = stack_tree::innermost_module(stack);
  const Locked locked(incarnation().tables_lock);
  if (!locked || number == 0) return false;
  if (answers[number] == Answer::kUnknown && modules::get(number).map != nullptr) {
    const bool uses_ours = find_out_if_it_uses_our_operators(modules::get(number));
    answers[number] = uses_ours ? Answer::kYes : Answer::kNo;
  }
  return answers[number] == Answer::kYes;
}

}  // namespace

bool report_if_invalid(uintptr_t pointer, Release release, FunctionRef<uint32_t()> stack) {
  // No other block can start within the header or the rear canary of one of ours.
  Located located = locate(pointer, 8);
  const bool is_in_block = located.block.user != 0;
  if (!is_in_block) {
    if (const auto released = released_block_at(pointer)) {
      located = *released;
    } else if (located.place == Place::kUnknown
                   ? could_be_untracked(pointer)
                   : located.place == Place::kModule && program_allocator::has_code_at(pointer)) {
      return false;
    }
  }
  const bool is_double = located.place == Place::kFreedBlock && located.block.user == pointer;
  wire::Finding facts;
  facts.kind = is_double ? wire::FindingKind::kDoubleFree : wire::FindingKind::kInvalidFree;
  facts.noticed = release.noticed();
  facts.released_by = release.entry;
  facts.accessed_stack = stack();
  describe_place(facts, pointer, located);
  findings::announce(findings::store(facts));
  return true;
}

void report_mismatch(const Block& block, Release release, uint32_t stack) {
  wire::Finding facts =
      findings::about(wire::FindingKind::kMismatchedFree, block, {release.noticed(), 0});
  const bool same_family = family_of(release.entry) == block.tag.family();
  if (!facts.has_block ||
      !(same_family || (uses_our_operators(stack) && uses_our_operators(facts.allocated.stack)))) {
    return;
  }
  facts.accessed_stack = stack;
  facts.released_by = release.entry;
  if (same_family) facts.released_size = release.claimed_size;
  findings::announce(findings::store(facts));
}

}  // namespace heapledger::bad_release
