// Allocation sites, and the stacks of other calls, found by the hash of the captured stack.
#pragma once

#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/platform/word_map.h"
#include "interposer/stack/unwinder.h"

namespace heapledger {

// A site's number, and whether its allocations need more than the fast path does.
class SiteHandle {
 public:
  static constexpr uint64_t kMayBeGuarded = uint64_t{1} << 32;
  static constexpr uint64_t kGuarded = uint64_t{1} << 33;
  static constexpr uint64_t kInDlopen = uint64_t{1} << 34;

  explicit SiteHandle(uint64_t word) : word_(word) {}

  // 0 if the site could not be stored.
  [[nodiscard]] uint32_t number() const { return static_cast<uint32_t>(word_); }
  [[nodiscard]] bool is_plain() const { return word_ - 1 < UINT32_MAX; }
  [[nodiscard]] bool has(uint64_t flag) const { return (word_ & flag) != 0; }

 private:
  uint64_t word_;
};

namespace sites {

inline constinit WordMap by_hash;

uint64_t add_site(Unwinder& unwinder, uint64_t key, wire::Entry entry, uint32_t thread_origin);
uint32_t add_stack(Unwinder& unwinder, uint64_t key);

inline SiteHandle at(Unwinder& unwinder, const arch::Frame& caller, wire::Entry entry,
                     uint32_t thread_origin) {
  const uint64_t key = Unwinder::extend(unwinder.capture(caller),
                                        uint64_t{thread_origin} << 8 | static_cast<uint8_t>(entry));
  const uint64_t word = by_hash.find(key);
  return SiteHandle(word != 0 ? word : add_site(unwinder, key, entry, thread_origin));
}

// The stack of a call that allocates nothing; 0 if it could not be stored.
inline uint32_t stack_at(Unwinder& unwinder, const arch::Frame& caller) {
  const uint64_t key =
      Unwinder::extend(unwinder.capture(caller), static_cast<uint8_t>(wire::Entry::kFree));
  const uint64_t stack = by_hash.find(key);
  return stack != 0 ? static_cast<uint32_t>(stack) : add_stack(unwinder, key);
}

// Any thread may read these at any time. Numbers below first_own() belong to the parent process.
uint32_t first_own();
uint32_t last();
// Empty for 0.
wire::Site get(uint32_t number);

// At start-up and in a forked child: from here on, every stack gets a new site.
void start_own();

}  // namespace sites
}  // namespace heapledger
