// The cost of one malloc and free. Run it natively, under heapledger and under a peer.
#include <benchmark/benchmark.h>

#include <cstdlib>

namespace {

[[gnu::noinline]] void allocate_and_free() {
  void* block = std::malloc(48);
  benchmark::DoNotOptimize(block);
  std::free(block);
  benchmark::ClobberMemory();
}

[[gnu::noinline]] void loop_at_depth(benchmark::State& state, int64_t depth) {
  if (depth > 0) {
    loop_at_depth(state, depth - 1);
    benchmark::ClobberMemory();  // Keeps the frame.
    return;
  }
  while (state.KeepRunning()) allocate_and_free();
}

void malloc_and_free(benchmark::State& state) {
  constexpr int64_t kFramesOfTheHarness = 12;
  loop_at_depth(state, state.range(0) - kFramesOfTheHarness);
}

BENCHMARK(malloc_and_free)->Arg(32)->Threads(1)->Threads(2);

}  // namespace
