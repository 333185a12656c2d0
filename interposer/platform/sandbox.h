// What a seccomp filter would do to our own system calls.
#pragma once

#include <linux/filter.h>

#include <span>

namespace heapledger::sandbox {

// Call before the program installs `filter`. The calls that it might punish with a signal fail from
// now on without reaching the kernel. False if we cannot work without one that it does not allow.
bool adapt_to(std::span<const sock_filter> filter);

}  // namespace heapledger::sandbox
