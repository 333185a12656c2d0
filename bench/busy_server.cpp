// busy_server THREADS RATE BITS stands for a service in a steady state, until it is killed. Each
// thread makes RATE allocations a second, of 16 to 2^BITS bytes, from 1,000 stacks of some 15
// frames. It keeps the last 2,000, and hands them to a new thread every ten seconds.
#include <array>
#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kStacks = 1000;
size_t size_bits = 0;

struct Worker {
  std::minstd_rand random;
  std::array<void*, 2000> cache{};
};

void route(Worker& worker, size_t path, int depth);

template <size_t kTurn>
[[gnu::noinline]] void handler(Worker& worker, size_t path, int depth) {
  route(worker, path, depth);
  asm volatile("");  // Keeps the frame.
}

template <size_t... kTurn>
constexpr auto make_handlers(std::index_sequence<kTurn...> /*all*/) {
  return std::array{handler<kTurn>...};
}

// Each digit of the path chooses a function.
void route(Worker& worker, size_t path, int depth) {
  static constexpr auto kHandlers = make_handlers(std::make_index_sequence<10>());
  if (depth > 0) return kHandlers[path % 10](worker, path / 10, depth - 1);
  void*& slot = worker.cache[worker.random() % worker.cache.size()];
  std::free(slot);
  slot = std::malloc(size_t{16} << worker.random() % (size_bits - 3));
}

void serve(Worker& worker, size_t rate) {
  constexpr size_t kBurstsInSecond = 20;
  const Clock::time_point start = Clock::now();
  for (size_t burst = 1; burst <= 10 * kBurstsInSecond; ++burst) {
    for (size_t i = 0; i < rate / kBurstsInSecond; ++i)
      route(worker, worker.random() % kStacks, 10);
    std::this_thread::sleep_until(start +
                                  burst * std::chrono::milliseconds(1000 / kBurstsInSecond));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  size_bits = std::strtoul(argv[3], nullptr, 10);
  std::vector<Worker> workers(std::strtoul(argv[1], nullptr, 10));
  const size_t rate = std::strtoul(argv[2], nullptr, 10);
  for (Worker& worker : workers) worker.random.seed(std::random_device()());
  for (std::vector<std::jthread> threads;; threads.clear()) {
    for (Worker& worker : workers) threads.emplace_back(serve, std::ref(worker), rate);
  }
}
