#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "collector/ledger/ledger.h"
#include "collector/server/kept_binaries.h"

namespace heapledger::server {

// Stores function names in a ledger. It is the analysis's to provide.
using Annotate = std::function<void(ledger::Ledger&, const KeptBinaries&)>;

// Replaces journals with finished ledgers, on a thread of its own: symbolising can take seconds,
// and clients must not wait for it.
class LedgerFinisher {
 public:
  struct Job {
    std::string path;
    ledger::Ledger ledger;
    KeptBinaries binaries;
  };

  explicit LedgerFinisher(Annotate annotate);
  // Does the jobs that are left.
  ~LedgerFinisher();

  // Keeps earlier jobs away from `path`, where a process that came back has a new journal.
  void reserve(const std::string& path);
  // Ends the reservation. If too many jobs wait, the journal stays as the ledger, without names.
  void submit(Job job);

 private:
  void work();
  void finish(Job& job);

  Annotate annotate_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::set<std::string> reserved_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace heapledger::server
