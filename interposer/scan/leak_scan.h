// The leak scan.
#pragma once

#include <string_view>

#include "collector/wire/records.h"
#include "interposer/scan/address_space.h"
#include "interposer/scan/site_classes.h"
#include "interposer/scan/world.h"

namespace heapledger {

struct LeakScan {
  std::string_view failure;  // Why there is no result, or empty.
  SiteClasses by_site;       // Valid until the next scan.
  uint64_t duration_us = 0;
  uint64_t paused_us = 0;  // For whoever has stopped the world to fill in.
};

// Empty if one can be tried.
std::string_view why_scan_is_impossible();

// The last two: scan/python_exit.h and scan/device_index.h.
enum class Occasion : uint8_t { kAny, kPythonEnds, kDriverEnds };

// With the world stopped. `self` is the calling thread as the program left it, or empty for ours.
LeakScan scan_for_leaks(AddressSpace& space, const ThreadState& self,
                        Occasion occasion = Occasion::kAny);

}  // namespace heapledger
