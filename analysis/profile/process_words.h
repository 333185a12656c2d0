// What a process and its end are called.
#pragma once

#include <cstdint>
#include <string>

#include "collector/ledger/identity.h"

namespace heapledger::analysis {

// "exited with 0", "was killed by SIGSEGV"
std::string ending_phrase(const ledger::Process& process);

std::string signal_name(uint32_t signal);

// Whether the kernel ended it for want of memory, or probably did.
bool was_killed_for_memory(const ledger::Process& process);

}  // namespace heapledger::analysis
