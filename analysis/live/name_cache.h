#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "analysis/live/name_reader.h"
#include "analysis/live/package_cache.h"
#include "collector/session/session.h"

namespace heapledger::analysis {

// The names that the collector has read, so that a thousand processes of one program cost one
// reading. Users share nothing, since one could pass a file with another's build ID.
class NameCache {
 public:
  NameCache(NameReader reader, const SymbolOptions& options)
      : reader_(std::move(reader)), options_(options) {}

  // For a copy of the process's stacks. Waits while binaries are read. Any thread may call this.
  Names names_for(session::Session& process, const ledger::Stacks& stacks);

  [[nodiscard]] const ScopeRules& rules() const { return options_.rules; }

 private:
  struct Reading {
    ModuleNames names;
    bool had_file = false;
    bool has_failed = false;
    os::Deadline retry_at;  // If the file was not read.
    size_t bytes = 0;

    [[nodiscard]] bool settles(const ModuleRequest& request, bool has_file) const;
  };

  struct Entry {
    std::mutex one_reader;
    std::shared_ptr<const Reading> reading = std::make_shared<Reading>();
    uint64_t last_use = 0;
  };

  ModuleNames look_up(const server::Client& client, const ModuleRequest& request,
                      const os::Descriptor& file);
  [[nodiscard]] Reading read(const server::Client& client, const ModuleRequest& request,
                             const os::Descriptor& file, const Reading& known) const;
  void forget_least_used();

  const NameReader reader_;
  const SymbolOptions& options_;
  PackageCache packages_;
  std::mutex mutex_;  // Also for the entries' `reading` and `last_use`.
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  uint64_t uses_ = 0;
};

}  // namespace heapledger::analysis
