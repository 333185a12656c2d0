// Whether the target's seccomp filters would punish it for the calls that a recording makes.
#pragma once

#include <absl/status/status.h>

#include "collector/attach/tracee.h"

namespace heapledger::attach {

// Before any thread is stopped. `is_trusted` takes filters that cannot be read for harmless.
absl::Status check_kind_of_filters(const Target& target, bool is_trusted);

// For those that can be read.
absl::Status check_filters(const Target& target, const Tracee& tracee, bool is_trusted);

}  // namespace heapledger::attach
