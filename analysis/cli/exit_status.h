// The exit statuses that scripts rely on, and the message that goes with a failure.
#pragma once

#include <absl/status/status.h>

#include <cstdio>
#include <string>

namespace heapledger::cli {

inline constexpr int kExitCannotRecord = 1;  // From doctor and attach.
inline constexpr int kExitBadCall = 2;
inline constexpr int kExitGateFailed = 23;
inline constexpr int kExitRunFailed = 125;

inline void tell(const std::string& message) {
  std::fprintf(stderr, "heapledger: %s\n", message.c_str());
}

inline int fail(int exit_status, const absl::Status& why) {
  tell(std::string(why.message()));
  return exit_status;
}

}  // namespace heapledger::cli
