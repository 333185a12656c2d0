#include "interposer/heap/sites.h"

#include "interposer/elf/link_chain.h"
#include "interposer/heap/block.h"
#include "interposer/heap/counters.h"
#include "interposer/heap/guard_rules.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::sites {
namespace {

constinit StableVector<wire::Site, 14, Tag::kSiteBits> all_sites;
constinit WordMap by_hash;
constinit uint32_t first_own_site = 1;
constinit uint32_t loader_module = 0;
constinit Range dlopen_code;

bool passes_through_dlopen(uint32_t stack) {
  bool found = false;
  stack_tree::for_each_frame(stack, [&](const wire::Location& location) {
    found |= location.module != 0 &&
             dlopen_code.contains(modules::get(location.module).bias + location.offset);
  });
  return found;
}

uint64_t flags_for(uint32_t stack, wire::Entry entry) {
  if (stack_tree::innermost_module(stack) == loader_module) {
    // Its blocks are never guarded, since one of them must be able to be a loader record.
    return passes_through_dlopen(stack) ? SiteHandle::kInDlopen : 0;
  }
  if (options().guard.empty() || wire::is_mapping(entry)) return 0;
  if (guard_rules::select_site(stack, entry)) return SiteHandle::kGuarded;
  return guard_rules::any_selects_blocks() ? SiteHandle::kMayBeGuarded : 0;
}

[[gnu::noinline]] uint64_t add_site(Unwinder& unwinder, uint64_t key, wire::Entry entry,
                                    uint32_t thread_origin) {
  const Locked locked(incarnation().tables_lock);
  if (!locked) return 0;
  if (const uint64_t known = by_hash.find(key)) return known;
  const uint32_t stack = unwinder.node();
  const uint32_t number = stack == 0 ? 0 : all_sites.append({stack, entry, thread_origin});
  if (number == 0) return 0;
  const uint64_t word = number | flags_for(stack, entry);
  by_hash.set(key, word);
  return word;
}

[[gnu::noinline]] uint32_t add_stack(Unwinder& unwinder, uint64_t key) {
  const Locked locked(incarnation().tables_lock);
  if (!locked) return 0;
  if (const uint64_t known = by_hash.find(key)) return static_cast<uint32_t>(known);
  const uint32_t stack = unwinder.node();
  by_hash.set(key, stack);
  return stack;
}

}  // namespace

uint64_t by_unwinding(Thread& thread, const arch::Frame& caller, wire::Entry entry) {
  const auto kind = static_cast<uint8_t>(entry);
  const uint64_t key =
      Unwinder::extend(thread.unwinder.capture(caller), uint64_t{thread.origin} << 8 | kind);
  const uint64_t word = by_hash.find(key);
  if (word == 0) return add_site(thread.unwinder, key, entry, thread.origin);
  thread.known_stacks.offer(caller, kind, word, options().max_frames);
  return word;
}

uint32_t stack_at(Unwinder& unwinder, const arch::Frame& frame) {
  const uint64_t key =
      Unwinder::extend(unwinder.capture(frame), static_cast<uint8_t>(wire::Entry::kFree));
  const uint64_t stack = by_hash.find(key);
  return stack != 0 ? static_cast<uint32_t>(stack) : add_stack(unwinder, key);
}

uint32_t stack_by_unwinding(Thread& thread, const arch::Frame& caller) {
  const uint32_t stack = stack_at(thread.unwinder, caller);
  thread.known_stacks.offer(caller, static_cast<uint8_t>(wire::Entry::kFree), stack,
                            options().max_frames);
  return stack;
}

uint32_t first_own() { return first_own_site; }
uint32_t last() { return all_sites.size(); }
wire::Site get(uint32_t number) {
  return number != 0 && number <= last() ? all_sites[number] : wire::Site{};
}

void start_own() {
  if (loader_module == 0) {
    loader_module = modules::containing(_r_debug.r_brk);
    if (const link_map* definer = elf::next_definer("dlopen")) {
      dlopen_code = elf::Object(*definer).extent_of_symbol("dlopen");
    }
  }
  by_hash.clear();
  // A page of counters is then all ours or not at all, which spares the fast path a test.
  while ((last() + 1) % SiteCounters::kSitesPerPage != 0 && all_sites.append({}) != 0) {
  }
  first_own_site = last() + 1;
}

}  // namespace heapledger::sites
