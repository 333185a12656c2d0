#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

namespace heapledger::analysis {

// Calls work(0) to work(count - 1), each once, starting them in that order on several cores.
inline void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMaxThreads = 8;
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  static const size_t cores = std::thread::hardware_concurrency();
  const size_t threads = std::min({count, kMaxThreads, cores});
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(drain);
  } catch (const std::system_error&) {
    // Under a limit on processes the caller does all the work.
  }
  drain();
}

}  // namespace heapledger::analysis
