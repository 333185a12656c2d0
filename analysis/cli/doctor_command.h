#pragma once

#include <sys/types.h>

#include <string>

#include "analysis/binary/binary.h"

namespace heapledger::cli {

struct DoctorSubject {
  std::string program;  // May be empty.
  pid_t pid = 0;        // If given, attach takes the place of the preload on this machine.
  bool trusts_seccomp = false;
};

// heapledger doctor. Returns the exit status.
int run_doctor(const DoctorSubject& subject, const analysis::SearchPath& search);

}  // namespace heapledger::cli
