#include "interposer/stack/steps.h"

#include <optional>

#include "interposer/platform/stable_vector.h"
#include "interposer/process/events.h"
#include "interposer/process/process.h"
#include "interposer/stack/debug_frames.h"
#include "interposer/stack/modules.h"

namespace heapledger {
namespace {

constinit StableVector<FrameRule, 10, 20> tabled_rules;
constinit StableVector<wire::Location, 13, Step::kLocationBits> locations;
// By module and offset, so that a module that is loaded again makes the same sites.
constinit WordMap unloaded_steps;
// Generated code comes and goes and has no names, so all of it is one location.
constinit Step generated_code;

// A count of words that fits in `bits` bits, or -1.
int64_t in_words(int64_t bytes, unsigned bits) {
  return bytes >= 0 && bytes % 8 == 0 && bytes / 8 < (int64_t{1} << bits) ? bytes / 8 : -1;
}

int64_t slot_distance(const FrameRule::Address& slot) {
  if (slot.base == FrameRule::Base::kNone) return 0;
  const bool below_caller = slot.base == FrameRule::Base::kCallerStackPointer && slot.offset != 0;
  return below_caller ? in_words(-int64_t{slot.offset}, 10) : -1;
}

// How far above the stack pointer the frame pointer is saved, if the rule starts from the former.
std::optional<uintptr_t> frame_record_offset(Step step) {
  if (step.kind() == Step::Kind::kFromSp && step.frame_pointer_distance() != 0) {
    return step.frame_bytes() - step.frame_pointer_distance();
  }
  if (step.kind() != Step::Kind::kTabled) return std::nullopt;
  const FrameRule& rule = step.tabled_rule();
  if (rule.caller_sp.base != FrameRule::Base::kStackPointer ||
      rule.frame_pointer_slot.base != FrameRule::Base::kCallerStackPointer) {
    return std::nullopt;
  }
  return int64_t{rule.caller_sp.offset} + rule.frame_pointer_slot.offset;
}

uint64_t key_of(const wire::Location& location) {
  return uint64_t{location.module} << 48 | location.offset;
}

Step step_in_module(uint32_t number, uintptr_t address) {
  modules::Module& module = modules::get(number);
  if (!module.has_run) {
    module.has_run = true;
    events::module_ran(number);
  }
  const uint64_t offset = address - module.bias;
  if (const Step known{unloaded_steps.find(key_of({number, offset}))}) return known;
  const uint32_t location = locations.append({number, offset});
  if (location == 0) return {};
  const FrameRule rule = read_frame_rule(module.frame_index, address);
  if (rule.kind != FrameRule::Kind::kGuessed) return {location, rule};
  return {location, debug_frames::rule_at(number, offset).value_or(rule)};
}

}  // namespace

Step::Step(uint32_t location, const FrameRule& rule) {
  const int64_t frame = in_words(rule.caller_sp.offset, 16);
  const int64_t return_slot = slot_distance(rule.return_slot);
  const int64_t frame_pointer_slot = slot_distance(rule.frame_pointer_slot);
  Kind kind = Kind::kOutermost;
  uint64_t details = 0;
  if (rule.kind == FrameRule::Kind::kKnown && !rule.is_indirect && !rule.is_signal_frame &&
      frame >= 0 && return_slot > 0 && frame_pointer_slot >= 0) {
    kind = rule.caller_sp.base == FrameRule::Base::kStackPointer ? Kind::kFromSp : Kind::kFromFp;
    details = static_cast<uint64_t>(frame | return_slot << 16 | frame_pointer_slot << 26);
  } else if (rule.kind != FrameRule::Kind::kOutermost) {
    details = tabled_rules.append(rule);
    if (details != 0) kind = Kind::kTabled;
  }
  word_ = uint64_t{location} << 38 | details << 2 | static_cast<uint64_t>(kind);
}

const FrameRule& Step::tabled_rule() const {
  return tabled_rules[static_cast<uint32_t>(word_ >> 2)];
}

namespace steps {

Step learn(uintptr_t address) {
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return {};
  Step step(by_address.find(address));
  if (step) return step;
  if (const uint32_t module = modules::containing(address)) {
    step = step_in_module(module, address);
  } else {
    if (!generated_code) {
      if (const uint32_t location = locations.append({}))
        generated_code = Step(location, guessed_frame_rule());
    }
    step = generated_code;
  }
  if (address != 0) by_address.set(address, step.word());
  return step;
}

uintptr_t stack_pointer_after_guess(const arch::Frame& caller) {
  if constexpr (arch::kFrameRecordEndsFrame) return caller.sp;
  const auto offset = frame_record_offset(at(arch::code_address(caller.pc) - 1));
  // The register may hold something else altogether.
  constexpr uintptr_t kLargestFrame = uintptr_t{1} << 20;
  return offset && caller.fp - *offset - caller.sp < kLargestFrame ? caller.fp - *offset
                                                                   : caller.sp;
}

void forget(Range addresses) {
  by_address.for_each([&](uint64_t address, uint64_t word) {
    if (!addresses.contains(address)) return;
    const wire::Location& place = locations[Step(word).location()];
    if (place.module != 0) unloaded_steps.set(key_of(place), word);
    by_address.set(address, 0);
  });
}

void forget_generated_code(Range addresses) {
  if (generated_code) forget(addresses);
}

uint32_t add_location(const wire::Location& place) { return locations.append(place); }

uint32_t location_count() { return locations.size(); }
const wire::Location& location(uint32_t number) { return locations[number]; }

}  // namespace steps
}  // namespace heapledger
