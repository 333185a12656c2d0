// Finding a thread that can be borrowed: one that is not inside malloc or the loader, has room on
// a stack of its own, and notices least.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "collector/attach/code.h"
#include "collector/attach/tracee.h"

namespace heapledger::attach {

// Waits for a process that is just starting.
absl::StatusOr<std::unique_ptr<Code>> read_code_when_loaded(const Target& target);

// Returns it stopped. Others may be stopped for a moment first, one at a time.
absl::StatusOr<Tracee> stop_safe_thread(const Target& target, Code& code);

}  // namespace heapledger::attach
