// What becomes of the blocks that the end of a CUDA context has freed.
//
// A program that leaks and then resets its device has still leaked, so they stay outstanding if the
// process ends now. If it goes on they are taken out, after a mark that keeps their figures.
#pragma once

#include "interposer/accounts/counters.h"

namespace heapledger::ended_contexts {

// The program has been given something new by the driver.
void settle(SiteCounters& counters);

// For the timer thread, in case it never asks again.
void settle_if_long_ago();

}  // namespace heapledger::ended_contexts
