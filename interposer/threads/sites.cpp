#include "interposer/threads/sites.h"

#include "collector/wire/site_id.h"
#include "interposer/blocks/block.h"
#include "interposer/blocks/guard_rules.h"
#include "interposer/elf/link_chain.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/events.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/rare_stacks.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::sites {
namespace {

static_assert(kNumberBits <= Tag::kSiteBits);

// Most stacks come only once, and would fill this far beyond any cache. So a stack enters when it
// comes again; until then its node's label names its site.
constinit WordMap by_hash;
// The keys in the order in which they entered. Programs repeat long sequences, so whoever finds one
// fetches the slots of those that came next. An answer in by_hash has its place here in these bits.
constinit StableVector<uint64_t, 12, 26> keys_in_order;
constexpr int kPlaceShift = 36;
constexpr uint64_t kAnswerBits = (uint64_t{1} << kPlaceShift) - 1;
constinit Range loader_extent;
constinit Range dlopen_code;

void enter_answer(uint64_t key, uint64_t answer) {
  if (answer != 0) by_hash.set(key, answer | uint64_t{keys_in_order.append(key)} << kPlaceShift);
}

// 0 if there is none.
[[gnu::always_inline]] inline uint64_t answer_for(uint64_t key) {
  const uint64_t word = by_hash.find(key);
  const auto place = static_cast<uint32_t>(word >> kPlaceShift);
  if (place != 0 && place + 3 <= keys_in_order.size()) {
    by_hash.prefetch(keys_in_order[place + 1]);
    by_hash.prefetch(keys_in_order[place + 3]);
  }
  return word & kAnswerBits;
}

// For two of one stack.
bool is_same_site(const wire::Site& one, const wire::Site& other) {
  return one.entry == other.entry && one.heap == other.heap &&
         one.thread_origin == other.thread_origin;
}

bool passes_through_dlopen(uint32_t stack) {
  bool found = false;
  stack_tree::for_each_frame(stack, [&](const wire::Location& location) {
    found |= location.module != 0 && location.function == 0 &&
             dlopen_code.contains(modules::get(location.module).bias + location.offset);
  });
  return found;
}

uint64_t flags_for(uint32_t stack, SiteKind kind, uintptr_t caller_pc) {
  if (loader_extent.contains(arch::code_address(caller_pc))) {
    // Its blocks are never guarded, since one of them must be able to be a loader record.
    return passes_through_dlopen(stack) ? SiteHandle::kInDlopen : 0;
  }
  if (options().guard.empty() || kind.heap != wire::kMallocHeap) return 0;
  if (guard_rules::select_site(stack)) return SiteHandle::kGuarded;
  return guard_rules::any_selects_blocks() ? SiteHandle::kMayBeGuarded : 0;
}

[[gnu::noinline]] uint64_t find_or_add_site(Thread& thread, uint64_t key, SiteKind kind,
                                            uintptr_t caller_pc) {
  thread.last_site_was_new = false;
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  const bool is_cut = thread.unwinder.is_cut();
  if (const uint64_t known = is_cut ? answer_for(key) : 0) return known;
  const uint32_t nodes_before = stack_tree::count();
  if (sampling::is_on() && answer_for(key) == 0 && !rare_stacks::admits(key)) {
    const uint32_t stump = rare_stacks::stump_of(thread.unwinder);
    const uint32_t number = of_threads_stack(thread, stump, kind);
    return number == 0 ? 0 : number | flags_for(stump, kind, caller_pc);
  }
  const uint32_t stack = thread.unwinder.node();
  if (stack == 0) return 0;
  if (sampling::is_on()) rare_stacks::charge(stack_tree::count() - nodes_before);
  uint32_t number = stack_tree::label(stack);
  const bool has_label = number >= first_own();
  if (const uint64_t known = has_label ? answer_for(key) : 0) return known;
  const wire::Site site = {stack, kind.entry, thread.origin, kind.heap};
  if (!has_label || !is_same_site(get(number), site)) {
    number = add(site);
    if (number == 0) return 0;
    thread.last_site_was_new = true;
  }
  const uint64_t word = number | flags_for(stack, kind, caller_pc);
  if (has_label || is_cut) {
    enter_answer(key, word);
  } else {
    stack_tree::set_label(stack, number);
  }
  return word;
}

[[gnu::noinline]] uint32_t find_or_add_stack(Unwinder& unwinder, uint64_t key) {
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  if (const uint64_t known = answer_for(key)) return static_cast<uint32_t>(known);
  const uint32_t nodes_before = stack_tree::count();
  const uint32_t stack = unwinder.node();
  if (stack <= nodes_before || unwinder.is_cut()) enter_answer(key, stack);
  return stack;
}

uint64_t key_for(uint64_t of_stack, const Thread& thread, SiteKind kind) {
  const uint64_t origin = kind.entry == wire::Entry::kFree ? 0 : thread.origin;
  return Unwinder::extend(of_stack, origin << 8 | kind.code());
}

python::Inner inner_frames_for(SiteKind kind) {
  return kind.heap == python::interpreter.heap ? python::Inner::kEntryOnly : python::Inner::kAll;
}

// Many keys may lead to one stack here, since the interpreter's own frames are left out of it.
uint32_t site_of_mixed_stack(const Thread& thread, uint32_t stack, SiteKind kind) {
  const wire::Site site = {stack, kind.entry, thread.origin, kind.heap};
  const uint32_t label = stack_tree::label(stack);
  if (label < first_own()) {
    stack_tree::set_label(stack, add(site));
    return stack_tree::label(stack);
  }
  return is_same_site(get(label), site) ? label : of_threads_stack(thread, stack, kind);
}

[[gnu::noinline]] uint64_t find_or_add_mixed(Thread& thread, const arch::Frame& caller,
                                             SiteKind kind, uint64_t key) {
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  const uint32_t sites_before = last();
  const uint32_t stack = thread.mixed_stack->node(thread.unwinder, inner_frames_for(kind));
  uint64_t word = stack;
  if (stack != 0 && kind.entry != wire::Entry::kFree) {
    word = site_of_mixed_stack(thread, stack, kind);
    if (word != 0) word |= flags_for(stack, kind, caller.pc);
  }
  thread.last_site_was_new = last() != sites_before;
  if (!thread.last_site_was_new) enter_answer(key, word);
  return word;
}

// Returns the stack's hash, and replaces `native_key` by its key, or by 0 if it is all native.
[[gnu::always_inline]] inline uint64_t unwind(Thread& thread, const arch::Frame& caller,
                                              SiteKind kind, uint64_t& native_key) {
  const uint64_t hash = thread.unwinder.capture(caller);
  native_key = 0;
  if (!python::is_present() || hash == 0) return hash;
  if (thread.mixed_stack == nullptr)
    thread.mixed_stack = python::MixedStack::create(options().max_frames);
  if (thread.mixed_stack != nullptr)
    native_key = thread.mixed_stack->native_key(thread.unwinder, hash, inner_frames_for(kind));
  return hash;
}

[[gnu::noinline]] uint64_t find_mixed(Thread& thread, const arch::Frame& caller, SiteKind kind,
                                      uint64_t key, bool is_unwound) {
  uint64_t word = thread.last_site_was_new && is_unwound ? 0 : answer_for(key);
  uint64_t native_key = 1;
  if (word == 0 && !is_unwound) unwind(thread, caller, kind, native_key);
  if (word == 0 && native_key != 0) word = find_or_add_mixed(thread, caller, kind, key);
  thread.mixed_stack->remember(key, word);
  return word;
}

[[gnu::always_inline]] inline uint64_t in_python(Thread& thread, const arch::Frame& caller,
                                                 SiteKind kind, uint64_t known, bool is_unwound) {
  if (python::interpreter.stage.load(std::memory_order_relaxed) != python::Stage::kRunning &&
      python::interpreter.extent.contains(arch::code_address(caller.pc))) [[unlikely]] {
    events::python_ran();
  }
  const uint64_t key =
      key_for(wire::mix_id(known, thread.mixed_stack->python_key(seen_calls())), thread, kind);
  if (const uint64_t word = thread.mixed_stack->recent_answer(key)) [[likely]] {
    return word;
  }
  return find_mixed(thread, caller, kind, key, is_unwound);
}

[[gnu::noinline]] uint64_t by_unwinding(Thread& thread, const arch::Frame& caller, SiteKind kind) {
  uint64_t native_key = 0;
  const uint64_t key = key_for(unwind(thread, caller, kind, native_key), thread, kind);
  if (native_key != 0) {
    thread.known_stacks.offer(caller, kind.code(), native_key | kInPython, options().max_frames);
    return in_python(thread, caller, kind, native_key | kInPython, true);
  }
  const bool is_site = kind.entry != wire::Entry::kFree;
  // New sites come in runs, and the tree tells that one is new without a cache miss.
  const uint64_t word = is_site && thread.last_site_was_new ? 0 : answer_for(key);
  if (word == 0) {
    return is_site ? find_or_add_site(thread, key, kind, caller.pc)
                   : find_or_add_stack(thread.unwinder, key);
  }
  thread.known_stacks.offer(caller, kind.code(), word, options().max_frames);
  return word;
}

}  // namespace

uint64_t look_further(Thread& thread, const arch::Frame& caller, SiteKind kind, uint64_t known) {
  return known != 0 ? in_python(thread, caller, kind, known, false)
                    : by_unwinding(thread, caller, kind);
}

uint32_t stack_at_fault(const arch::Frame& frame, std::optional<uintptr_t> link_register) {
  static constinit Unwinder unwinder;
  static constinit bool is_reserved = false;
  static constinit python::MixedStack* mixed = nullptr;
  if (!is_reserved) is_reserved = unwinder.reserve(options().max_frames);
  if (!is_reserved) return 0;
  unwinder.forget();
  if (link_register) unwinder.set_link(frame, *link_register);
  const uint64_t hash = unwinder.capture(frame);
  if (mixed == nullptr && python::is_present())
    mixed = python::MixedStack::create(options().max_frames);
  const bool is_mixed = mixed != nullptr && python::is_present() &&
                        mixed->native_key(unwinder, hash, python::Inner::kAll) != 0;
  if (is_mixed) {
    mixed->forget();
    mixed->python_key(python::Frames::Calls::kSome);
  }
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  return is_mixed ? mixed->node(unwinder, python::Inner::kAll) : unwinder.node();
}

uint32_t of_stack(uint32_t stack, SiteKind kind) {
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  const uint64_t key = Unwinder::extend(stack, kind.code());
  if (by_hash.find(key) == 0) by_hash.set(key, add({stack, kind.entry, 0, kind.heap}));
  return static_cast<uint32_t>(by_hash.find(key));
}

uint32_t of_threads_stack(const Thread& thread, uint32_t stack, SiteKind kind) {
  const uint64_t key = key_for(~uint64_t{stack}, thread, kind);
  if (const uint64_t known = by_hash.find(key)) return static_cast<uint32_t>(known);
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked || stack == 0) return 0;
  if (by_hash.find(key) == 0) by_hash.set(key, add({stack, kind.entry, thread.origin, kind.heap}));
  return static_cast<uint32_t>(by_hash.find(key));
}

uint32_t stack_within(Thread& thread, const arch::Frame& caller, uintptr_t function) {
  const uint32_t outer = stack_at(thread, caller);
  const Step step = steps::at(function);
  if (!step) return outer;
  const uint64_t key = wire::mix_id(wire::mix_id(1, outer), step.location()) | 1;
  if (const uint64_t known = by_hash.find(key)) return static_cast<uint32_t>(known);
  const Locked locked(wiped_at_fork().tables_lock);
  if (!locked) return 0;
  const uint32_t stack = stack_tree::child(outer, step.location());
  by_hash.set(key, stack);
  return stack;
}

uint32_t of_call(const arch::Frame& caller, SiteKind kind) {
  const Step step = steps::at(arch::code_address(caller.pc) - 1);
  const Locked locked(wiped_at_fork().tables_lock);
  return step && locked ? of_stack(stack_tree::child(0, step.location()), kind) : 0;
}

void start_own() {
  if (process.generation == 0) {
    if (const uint32_t loader = modules::containing(_r_debug.r_brk)) {
      loader_extent = modules::get(loader).extent;
    }
    if (const link_map* definer = elf::next_definer("dlopen")) {
      dlopen_code = elf::Object(*definer).extent_of_symbol("dlopen");
    }
  }
  by_hash.clear();
  keys_in_order.clear();
  leave_to_parent();
}

}  // namespace heapledger::sites
