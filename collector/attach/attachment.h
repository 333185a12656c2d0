// One recording of a running process, from the invitation to the last record.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collector/attach/injection.h"
#include "collector/server/address.h"
#include "collector/session/recording.h"

namespace heapledger::attach {

struct Request {
  std::map<std::string, std::string> settings;  // Recording options, by their variables.
  std::optional<std::chrono::milliseconds> duration;
  bool scans = false;  // At the end, which pauses the process.
  bool trusts_seccomp = false;
  // If given, the stream goes there, and there is no ledger.
  std::optional<server::Address> collector;
  std::string token;
  // Called once the process records, before the first chunk.
  std::function<void(const Accepted&, session::Recording&)> after_start;
};

// There is one in a process. It leaves SIGCHLD blocked, and the signals that end the recording.
class Attachment {
 public:
  explicit Attachment(const Target& target);

  // Until the time is up, the user interrupts, or the process ends.
  absl::StatusOr<ledger::Ledger> record(const Request& request);

  [[nodiscard]] const session::KeptBinaries& binaries() const { return *binaries_; }

 private:
  const Target& target_;
  os::Descriptor signals_;
  session::BinaryPool pool_;
  std::shared_ptr<session::KeptBinaries> binaries_ = std::make_shared<session::KeptBinaries>();
};

// For rehearse(), which needs no more of an Attachment.
void take_child_signal();

}  // namespace heapledger::attach
