#include "collector/server/ledger_finisher.h"

#include "collector/ledger/ledger_file.h"
#include "collector/server/log.h"

namespace heapledger::server {

LedgerFinisher::LedgerFinisher(Annotate annotate)
    : annotate_(std::move(annotate)), thread_([this] { work(); }) {}

LedgerFinisher::~LedgerFinisher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void LedgerFinisher::reserve(const std::string& path) {
  const std::lock_guard lock(mutex_);
  reserved_.insert(path);
}

void LedgerFinisher::submit(Job job) {
  constexpr size_t kMaxWaitingJobs = 16384;
  const std::lock_guard lock(mutex_);
  reserved_.erase(job.path);
  if (jobs_.size() >= kMaxWaitingJobs) {
    return log(LogLevel::kWarning, job.path + " stays without names: too many ledgers are waiting");
  }
  jobs_.push_back(std::move(job));
  changed_.notify_one();
}

void LedgerFinisher::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    finish(job);
  }
}

void LedgerFinisher::finish(Job& job) {
  annotate_(job.ledger, job.binaries);
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(job.path);
  absl::Status status = file.ok() ? ledger::append_ledger(job.ledger, *file) : file.status();
  if (status.ok()) {
    const std::lock_guard lock(mutex_);
    if (reserved_.contains(job.path)) return;
    status = file->publish();
  }
  if (!status.ok()) return log(LogLevel::kError, std::string(status.message()));
  log(LogLevel::kInfo, "wrote " + job.path);
}

}  // namespace heapledger::server
