// Making a running process load libheapledger.so, if it has not, and accept an invitation
// (collector/wire/attach.h).
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <string>

#include "collector/attach/code.h"
#include "collector/attach/target.h"
#include "collector/wire/attach.h"

namespace heapledger::attach {

struct Terms {
  wire::Invitation invitation;
  int stream = -1;  // A socket for it to stream to, in place of the one that is returned.
  bool trusts_seccomp = false;
};

struct Accepted {
  os::Descriptor stream;
  os::Descriptor leash;
  Code::Library library = Code::Library::kAbsent;  // Beforehand.
  std::chrono::microseconds pause{};               // Of the one thread that was borrowed.
};

// These need SIGCHLD as Tracee does. An error names the cause and the remedy.
absl::StatusOr<Accepted> invite(const Target& target, const Terms& terms);

struct Prospect {
  Code::Library library = Code::Library::kAbsent;
  bool executable_has_malloc = false;
};

// All that can be known without changing the process, for which one thread is stopped a moment.
absl::StatusOr<Prospect> rehearse(const Target& target, bool trusts_seccomp);

}  // namespace heapledger::attach
