// What a collector may ask of a process, over that process's own connection. The process looks for
// requests about ten times a second, and answers each with a Reply record.
#pragma once

#include <array>
#include <cstdint>

#include "collector/wire/records.h"

namespace heapledger::wire {

enum class Action : uint8_t {
  kUpdate,   // Send the counters and a Tick now.
  kScan,     // The same, with a leak scan: Classes and Scan follow the Tick.
  kSetMode,  // Answered after a ModeSet, unless the mode stays as it is.
  kVerdict,  // No request: the stream is accepted, or it is refused and the connection ends.
  kCount,
};

enum class Refusal : uint8_t { kNone, kToken, kLimit, kOther };

struct Request {
  uint32_t number = 0;
  Action action = Action::kUpdate;
  Mode mode = Mode::kFull;
  Refusal refusal = Refusal::kNone;
  uint8_t unused = 0;
  uint32_t spare_mib =
      0;  // With kScan: what a copy of the process may take, to be scanned instead.
  std::array<uint8_t, 4> reserved{};
};
static_assert(sizeof(Request) == 16);

}  // namespace heapledger::wire
