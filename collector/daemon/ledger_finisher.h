#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collector/daemon/ledger_folder.h"
#include "collector/session/session.h"

namespace heapledger::daemon {

// Stores function names in a process's ledger. It is the analysis's to provide. The path is empty
// for a snapshot.
using Annotate =
    std::function<void(session::Session&, ledger::Ledger&, const std::string& final_path)>;

// Replaces journals with finished ledgers and tidies the folder, on a thread of its own:
// symbolising can take seconds, and clients must not wait for it. What the disk has no room for is
// tried again.
class LedgerFinisher {
 public:
  struct Job {
    std::string path;  // Held in the folder; the finisher releases it.
    uint64_t hold = 0;
    std::shared_ptr<session::Session> process;
    size_t footprint = 0;
    bool is_snapshot = false;
    // What is lost if the job is, because the journal is behind.
    std::optional<ledger::Drops> at_stake{};
    std::string encoded{};  // The ledger, once the process is done with.
  };

  // Jobs that wait take at most `max_waiting_bytes` of memory, or one job's.
  LedgerFinisher(LedgerFolder& folder, Annotate annotate, size_t max_waiting_bytes);
  // Does the jobs that are left.
  ~LedgerFinisher();

  // If too much waits, the journal stays as the ledger, without names. Snapshots go first.
  void submit(Job job);

  // How many finished ledgers could not be written so far.
  [[nodiscard]] size_t unsaved() const { return unsaved_count_; }

 private:
  void work();
  void encode(Job& job);
  bool save(const Job& job);
  void release(const Job& job);
  void give_up(const Job& job);

  LedgerFolder& folder_;
  Annotate annotate_;
  const size_t max_waiting_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::atomic<size_t> waiting_bytes_ = 0;
  std::atomic<size_t> unsaved_count_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace heapledger::daemon
