// Handing modules' files to a collector. Programs delete the plugins that they have unpacked, and
// builds replace their own tools, long before anyone reads the report. Under the stream lock.
#pragma once

#include <cstdint>
#include <optional>

#include "interposer/platform/buffer.h"
#include "interposer/transport/connection.h"

namespace heapledger {

class ModuleFiles {
 public:
  explicit constexpr ModuleFiles(Connection& connection) : connection_(&connection) {}

  // The system's libraries stay long enough for the collector to open them by name, so they are
  // passed only if it sees other files there: the program, or the collector, may be in a container.
  // With `may_be_overwritten`, a small file is copied, since it may be rewritten in place once it
  // is unloaded.
  void pass_if_at_risk(uint32_t module, bool may_be_overwritten);

  // A collector that sees other files cannot find the process's memory limit without these.
  void pass_cgroups();

  // Tries again with those that could not be passed then.
  void pass_postponed();

  // For a new connection.
  void start_over();
  void pass_all_at_risk();
  void postpone_all_at_risk();

 private:
  bool is_at_risk(uint32_t module);
  bool shares_files();
  // False if it should be tried again.
  bool try_to_pass(uint32_t module, bool may_be_overwritten);

  Connection* connection_;
  Buffer<uint32_t> postponed_;
  std::optional<bool> shares_files_;
  bool owes_cgroups_ = false;
};

}  // namespace heapledger
