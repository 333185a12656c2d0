// What other threads see of the daemon: its processes, and how it fares.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collector/session/session.h"

namespace heapledger::daemon {

using Processes = std::vector<std::shared_ptr<session::Session>>;

class Roster {
 public:
  void add(const std::shared_ptr<session::Session>& process) {
    const std::lock_guard lock(mutex_);
    processes_[process->serial()] = process;
  }
  void remove(const session::Session& process) {
    const std::lock_guard lock(mutex_);
    processes_.erase(process.serial());
  }

  // Those that are connected, in the order in which they came.
  [[nodiscard]] Processes processes() const {
    const std::lock_guard lock(mutex_);
    Processes all;
    all.reserve(processes_.size());
    for (const auto& [serial, process] : processes_) all.push_back(process);
    return all;
  }

  void set_address(std::string address) {
    const std::lock_guard lock(mutex_);
    if (address_.empty()) address_ = std::move(address);
  }
  // The first at which programs can connect.
  [[nodiscard]] std::string address() const {
    const std::lock_guard lock(mutex_);
    return address_;
  }

  std::atomic<uint64_t> refused_clients = 0;
  std::atomic<uint64_t> dropped_processes = 0;  // Whose ledgers are lost, in whole or part.
  std::atomic<bool> is_reachable = true;        // At every socket.
  std::atomic<uint64_t> table_bytes = 0;        // What --max-memory limits.
  std::atomic<uint64_t> ledger_bytes = 0;       // What --max-disk limits.
  std::atomic<uint64_t> unsaved_ledgers = 0;    // Those that are behind on disk, or missing there.

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<session::Session>> processes_;
  std::string address_;
};

}  // namespace heapledger::daemon
