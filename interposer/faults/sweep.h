// Checking the canaries and the poison of blocks that nobody frees.
#pragma once

#include "interposer/faults/findings.h"

namespace heapledger::sweep {

// Every block, once. Other threads may be running.
void everything(findings::Occasion occasion);

// The next part, at a bounded cost. For the timer thread.
void continue_in_background();

}  // namespace heapledger::sweep
