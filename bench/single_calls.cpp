// The cost of one malloc and free, 32 frames deep. Run it natively, under heapledger and under a
// peer. `--pairs N [aligned]` only makes N of them, for counting instructions.
#include <benchmark/benchmark.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>

namespace {

constexpr size_t kBytes = 48;
constexpr int kFrames = 32;

[[gnu::noinline]] void allocate_and_free() {
  void* block = std::malloc(kBytes);
  benchmark::DoNotOptimize(block);
  std::free(block);
  benchmark::ClobberMemory();
}

// As tensors are.
[[gnu::noinline]] void allocate_aligned_and_free() {
  void* block = nullptr;
  benchmark::DoNotOptimize(posix_memalign(&block, 64, kBytes));
  std::free(block);
  benchmark::ClobberMemory();
}

template <class Work>
[[gnu::noinline]] void at_depth(int depth, const Work& work) {
  if (depth == 0) return work();
  at_depth(depth - 1, work);
  benchmark::ClobberMemory();  // Keeps the frame.
}

// The harness has more frames on the first thread than on the others.
template <class Work>
void at_full_depth(const benchmark::State& state, const Work& work) {
  at_depth(kFrames - (state.thread_index() == 0 ? 12 : 7), work);
}

void same_thread(benchmark::State& state) {
  at_full_depth(state, [&] {
    while (state.KeepRunning()) allocate_and_free();
  });
}

void aligned(benchmark::State& state) {
  at_full_depth(state, [&] {
    while (state.KeepRunning()) allocate_aligned_and_free();
  });
}

// Each thread fills batches, and frees those that the next thread has filled.
void handed_over(benchmark::State& state) {
  constexpr size_t kBatch = 1000;
  constexpr size_t kSlots = 16;
  using Batch = std::array<void*, kBatch>;
  struct alignas(64) Queue {
    std::array<Batch, kSlots> batches;
    alignas(64) std::atomic<size_t> filled;
    alignas(64) std::atomic<size_t> emptied;
  };
  static std::array<Queue, 2> queues;
  Queue& own = queues.at(state.thread_index());
  Queue& other = queues.at((state.thread_index() + 1) % state.threads());
  const auto empty_one = [&] {
    if (other.emptied == other.filled) return;
    for (void* block : other.batches[other.emptied % kSlots]) std::free(block);
    ++other.emptied;
  };
  at_full_depth(state, [&] {
    while (state.KeepRunningBatch(kBatch)) {
      // The other thread may have finished, so this never waits for it.
      const bool has_room = own.filled - own.emptied < kSlots;
      Batch kept;
      Batch& batch = has_room ? own.batches[own.filled % kSlots] : kept;
      for (void*& block : batch) benchmark::DoNotOptimize(block = std::malloc(kBytes));
      if (has_room) {
        ++own.filled;
      } else {
        for (void* block : kept) std::free(block);
      }
      empty_one();
    }
    while (other.emptied != other.filled) empty_one();
  });
}

BENCHMARK(same_thread)->UseRealTime()->Threads(1)->Threads(2);
BENCHMARK(aligned)->UseRealTime()->Threads(1);
BENCHMARK(handed_over)->UseRealTime()->Threads(1)->Threads(2);

}  // namespace

int main(int argc, char** argv) {
  if (argc >= 3 && std::string_view(argv[1]) == "--pairs") {
    at_depth(kFrames - 6, [argc, pairs = std::strtol(argv[2], nullptr, 10)] {
      for (long i = 0; i < pairs; ++i) argc > 3 ? allocate_aligned_and_free() : allocate_and_free();
    });
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
