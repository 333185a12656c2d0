#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "collector/os/descriptor.h"

namespace heapledger::daemon {

// A thread for each connection that asks a question, since an answer may have to wait for a
// process or for a slow reader. One thread starts and ends them all.
class Workers {
 public:
  static constexpr size_t kMostThreads = 256;
  static constexpr size_t kMostOfOneOwner = 64;

  Workers() = default;
  Workers(const Workers&) = delete;
  // Lets those that are about to answer do so, and then breaks the connections.
  ~Workers();

  // Closes the socket after the work, or at once if there is no room, and then returns false.
  bool start(const std::string& owner, os::Descriptor socket, std::function<void(int socket)> work);
  void join_finished();

 private:
  struct Worker {
    std::string owner;
    os::Descriptor socket;  // Closed when the work is done.
    std::jthread thread;
  };

  std::mutex socket_mutex_;
  std::list<Worker> workers_;
};

}  // namespace heapledger::daemon
