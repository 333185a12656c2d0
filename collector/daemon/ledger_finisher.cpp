#include "collector/daemon/ledger_finisher.h"

#include "collector/daemon/log.h"
#include "collector/ledger/item_bytes.h"
#include "collector/ledger/ledger_file.h"

namespace heapledger::daemon {

LedgerFinisher::LedgerFinisher(LedgerFolder& folder, Annotate annotate, size_t max_waiting_bytes)
    : folder_(folder),
      annotate_(std::move(annotate)),
      max_waiting_bytes_(max_waiting_bytes),
      thread_([this] { work(); }) {}

LedgerFinisher::~LedgerFinisher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void LedgerFinisher::submit(Job job) {
  if (waiting_bytes_.fetch_add(job.footprint) > max_waiting_bytes_) return give_up(job);
  const std::lock_guard lock(mutex_);
  jobs_.insert(job.is_snapshot ? jobs_.begin() : jobs_.end(), std::move(job));
  changed_.notify_one();
}

void LedgerFinisher::work() {
  constexpr std::chrono::seconds kRetryInterval{1};
  std::deque<Job> unsaved;
  os::Deadline next_retry;
  for (bool is_last_round = false; !is_last_round;) {
    folder_.tidy();
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kRetryInterval, [this] { return stopping_ || !jobs_.empty(); });
    is_last_round = stopping_ && jobs_.empty();
    if (!jobs_.empty()) {
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      encode(job);
      if (!save(job)) unsaved.push_back(std::move(job));
    } else {
      lock.unlock();
    }
    if (is_last_round || os::Clock::now() >= next_retry) {
      next_retry = os::Clock::now() + kRetryInterval;
      std::erase_if(unsaved, [this](const Job& job) { return save(job); });
    }
    unsaved_count_ = unsaved.size();
  }
  for (const Job& job : unsaved) give_up(job);
  folder_.tidy();
}

void LedgerFinisher::encode(Job& job) {
  ledger::Ledger ledger;
  ledger.processes.push_back(job.is_snapshot ? job.process->snapshot()
                                             : job.process->final_record());
  annotate_(*job.process, ledger, job.is_snapshot ? "" : job.path);
  job.encoded = ledger::ledger_to_bytes(ledger);
  job.process.reset();
  waiting_bytes_ += job.encoded.size() - std::exchange(job.footprint, job.encoded.size());
}

bool LedgerFinisher::save(const Job& job) {
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(job.path);
  absl::Status status = file.ok() ? file->append(ledger::as_bytes(job.encoded)) : file.status();
  if (status.ok()) status = folder_.publish(job.path, job.hold, *file);
  if (!status.ok()) {
    log_rarely(spdlog::level::err,
               std::string(status.message()) + "; it is kept in memory and tried again", "unsaved");
    return false;
  }
  spdlog::debug("wrote " + job.path);
  release(job);
  return true;
}

void LedgerFinisher::give_up(const Job& job) {
  if (job.at_stake) {
    folder_.note_drop(*job.at_stake);
    spdlog::error("dropped " + job.path + ": it could not be written, nor wait in memory");
  } else if (job.is_snapshot) {
    spdlog::warn("gave up on " + job.path);
  } else {
    log_rarely(spdlog::level::warn,
               "ledgers stay as they were recorded, without names: they could not be written "
               "again, or too many are waiting");
  }
  release(job);
}

void LedgerFinisher::release(const Job& job) {
  waiting_bytes_ -= job.footprint;
  folder_.release(job.path);
}

}  // namespace heapledger::daemon
