#include "analysis/live/attributor.h"

#include <algorithm>
#include <map>

#include "analysis/live/attribution.h"

namespace heapledger::analysis {
namespace {

constexpr int kAttributingThreads = 4;
constexpr int kThreadsOfOneOwner = 2;

}  // namespace

Attributor::Attributor(NameCache& names) : names_(names) {
  for (int i = 0; i < kAttributingThreads; ++i) threads_.emplace_back([this] { work(); });
}

Attributor::~Attributor() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Attributor::catch_up(const daemon::Processes& processes, std::chrono::milliseconds patience) {
  daemon::Processes behind = processes;
  std::erase_if(behind, [](const auto& process) {
    return process->with_state([](WatchedState& state) {
      return is_attributed(state) || os::Clock::now() < attribution_of(state).rest_until;
    });
  });
  if (behind.empty()) return;
  std::unique_lock lock(mutex_);
  for (const auto& process : behind) {
    if (serials_.insert(process->serial()).second)
      jobs_.push_back({process, process->client().owner()});
  }
  changed_.notify_all();
  changed_.wait_for(lock, patience, [&] {
    return std::ranges::none_of(
        behind, [&](const auto& process) { return serials_.contains(process->serial()); });
  });
}

// An owner's jobs start in order, so those that run come first.
std::list<Attributor::Job>::iterator Attributor::next_job() {
  std::map<std::string_view, int> running;
  return std::ranges::find_if(jobs_, [&](const Job& job) {
    if (job.has_started) ++running[job.owner];
    return !job.has_started && running[job.owner] < kThreadsOfOneOwner;
  });
}

void Attributor::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto job = next_job();
    if (job == jobs_.end()) {
      changed_.wait(lock);
      continue;
    }
    job->has_started = true;
    lock.unlock();
    attribute(*job->process, names_);
    lock.lock();
    serials_.erase(job->process->serial());
    jobs_.erase(job);
    changed_.notify_all();
  }
}

}  // namespace heapledger::analysis
