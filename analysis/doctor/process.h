#pragma once

#include <sys/types.h>

#include "analysis/doctor/check.h"

namespace heapledger::doctor {

// Whether `heapledger attach` will work on it. One of its threads is stopped for a moment.
Checks check_process(pid_t pid, bool trusts_seccomp);

}  // namespace heapledger::doctor
