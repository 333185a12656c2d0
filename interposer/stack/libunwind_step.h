// libunwind, for the frames whose rules need registers that our own unwinder does not follow.
//
// It is mapped privately when the first such frame appears, and runs on a stack of its own with
// our module table and our memory checks, so it needs neither the loader's lock nor a descriptor.
#pragma once

#include <optional>

#include "interposer/platform/arch.h"

namespace heapledger {

// `frame` is on the calling thread's stack. Takes the tables lock.
std::optional<arch::Frame> caller_by_libunwind(const arch::Frame& frame);

}  // namespace heapledger
