// The leak scan and the account of resident memory.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "collector/wire/records.h"
#include "interposer/scan/world.h"

namespace heapledger {

struct LeakScan {
  std::string_view failure;  // Why there is no result, or empty.
  // From sites::first_own() on. The entries' own site numbers are not set. Valid until the next.
  std::span<const wire::Classes> by_site;
  uint64_t duration_us = 0;
};

// Empty if one can be tried.
std::string_view why_scan_is_impossible();

// With the world stopped. `self` is the calling thread as the program left it, or empty for ours.
LeakScan scan_for_leaks(const ThreadState& self);

// Empty if /proc cannot be read.
std::optional<wire::Memory> account_for_memory();

}  // namespace heapledger
