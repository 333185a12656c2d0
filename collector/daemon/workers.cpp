#include "collector/daemon/workers.h"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>

namespace heapledger::daemon {

Workers::~Workers() {
  for (int round = 0; round < 20 && (join_finished(), !workers_.empty()); ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  {
    const std::lock_guard lock(socket_mutex_);
    for (const Worker& worker : workers_) shutdown(worker.socket.get(), SHUT_RDWR);
  }
  workers_.clear();
}

bool Workers::start(const std::string& owner, os::Descriptor socket,
                    std::function<void(int)> work) {
  join_finished();
  const size_t owned = std::ranges::count(workers_, owner, &Worker::owner);
  if (workers_.size() >= kMostThreads || owned >= kMostOfOneOwner) return false;
  Worker& worker = workers_.emplace_back(Worker{owner, std::move(socket), {}});
  try {
    worker.thread = std::jthread([this, &worker, work = std::move(work)] {
      work(worker.socket.get());
      const std::lock_guard lock(socket_mutex_);
      worker.socket.reset();
    });
  } catch (const std::system_error&) {
    workers_.pop_back();
    return false;
  }
  return true;
}

void Workers::join_finished() {
  const std::lock_guard lock(socket_mutex_);
  workers_.remove_if([](const Worker& worker) { return !worker.socket; });
}

}  // namespace heapledger::daemon
