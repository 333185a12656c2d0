// Reads names for the collector, which trusts neither a client's files nor the paths that it gives.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <vector>

#include "analysis/symbols/annotate.h"
#include "collector/os/sandbox.h"

namespace heapledger::analysis {

// Each file is read in a process of its own, which can open only the system's libraries and the
// folders that the operator named.
class NameReader {
 public:
  // Before any thread is started.
  static absl::StatusOr<NameReader> start(const SymbolOptions& options);

  // `known`, with the request's offsets added. `file` is the module's, or missing. Any thread may
  // call this.
  [[nodiscard]] absl::StatusOr<ModuleNames> read(const ModuleRequest& request,
                                                 const ModuleNames& known,
                                                 const os::Descriptor& file) const;

  // One for each module, or none if that failed. The records may lie anywhere, so this reader is
  // not confined to folders; but it tells only of files whose size and time, or build ID, it was
  // given.
  [[nodiscard]] std::vector<Package> read_packages(
      std::span<const ledger::Module* const> modules) const;

 private:
  explicit NameReader(std::unique_ptr<os::Sandbox> sandbox) : sandbox_(std::move(sandbox)) {}

  std::unique_ptr<os::Sandbox> sandbox_;
};

}  // namespace heapledger::analysis
