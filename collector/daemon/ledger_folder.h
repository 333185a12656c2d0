// The daemon's folder: what its ledgers are called, and how many of them stay.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "collector/ledger/drop_list.h"
#include "collector/ledger/ledger.h"
#include "collector/os/replacement_file.h"
#include "collector/server/client.h"

namespace heapledger::daemon {

struct Retention {
  uint64_t max_bytes = uint64_t{1} << 30;
  std::chrono::seconds max_age = std::chrono::hours(7 * 24);
};

// Touches no file but those with names of its own making. Any thread may call it.
class LedgerFolder {
 public:
  LedgerFolder(std::string path, Retention retention)
      : path_(std::move(path)), retention_(retention) {}
  ~LedgerFolder();

  // Creates it, private, if it is missing.
  absl::Status prepare();
  // PROGRAM.PID.KEY.ledger, with the owner before the ending unless that is the collector's user.
  // So nobody can claim the name of another's ledger.
  [[nodiscard]] std::string path_for(const ledger::Process& process,
                                     const server::Client& client) const;

  // For the snapshot that goes with that ledger.
  static std::string near_limit_path(const std::string& path);

  // Adds to the folder's list, now or as soon as that can be written.
  void note_drop(ledger::Drops drop);
  [[nodiscard]] uint64_t drop_count() const { return drop_count_; }

  // A ledger that is held is never deleted. A process that comes back holds its path a second time.
  // Returns the number of this hold.
  uint64_t hold(const std::string& path);
  void release(const std::string& path);
  void set_size(const std::string& path, uint64_t bytes);
  // Puts a finished ledger in place, unless the path was held again since, for a newer one.
  absl::Status publish(const std::string& path, uint64_t hold, os::ReplacementFile& file);

  // Deletes the ledgers that are too old, and while all take too much room, the oldest of the owner
  // who has the most.
  void tidy();

  [[nodiscard]] uint64_t bytes() const;
  [[nodiscard]] const Retention& retention() const { return retention_; }

 private:
  using Time = std::chrono::system_clock::time_point;
  struct File {
    uint64_t bytes = 0;
    Time modified;
    int holders = 0;
    uint64_t last_hold = 0;
  };

  void update_drop_list();
  void rescan();
  void refresh(const std::string& path);
  bool delete_unless_held(const std::string& path);
  void delete_surplus();

  const std::string path_;
  const Retention retention_;
  mutable std::mutex mutex_;
  std::map<std::string, File> files_;
  std::vector<ledger::Drops> unwritten_drops_;
  std::atomic<uint64_t> drop_count_ = 0;
  uint64_t bytes_ = 0;
  Time oldest_ = Time::max();  // No file that may be deleted is older.
  std::chrono::steady_clock::time_point next_scan_;
};

}  // namespace heapledger::daemon
