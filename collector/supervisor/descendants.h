#pragma once

#include <sys/types.h>

#include <string>

namespace heapledger::supervisor {

// Whether a process that came after `first` has `token` in its environment, or may have once its
// exec is through. That finds the descendants that are between two images and so not connected.
//
// Becoming a subreaper would be simpler, but orphans would then see another parent than natively.
bool has_descendants(pid_t first, const std::string& token);

}  // namespace heapledger::supervisor
