// What a seccomp filter would do to our own system calls.
#pragma once

#include <linux/filter.h>

#include <span>

namespace heapledger::sandbox {

// Call before the program installs `filter`. The calls that it might punish with a signal fail from
// now on without reaching the kernel. False if we cannot work without one that it does not allow.
bool adapt_to(std::span<const sock_filter> filter);

// Call first of all. A filter from before exec cannot be read, so under one we do without the calls
// that systemd's @system-service, less the groups that units commonly remove, would punish.
void adapt_to_inherited_filter();
// Where it is known whether there is one.
void adapt_to_inherited_filter(bool exists);
bool has_inherited_filter();

}  // namespace heapledger::sandbox
