// planted_faults SEED clean|track|full
//
// Several threads allocate, resize and free at random, with every kind of call, size and alignment,
// and pass blocks to one another. Unless told `clean`, they also plant the faults that the mode can
// find, each from a stack of its own, and print "KIND SIZE OFFSET" for each.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <random>
#include <shared_mutex>
#include <string_view>
#include <thread>
#include <vector>

namespace {

enum class Call { kMalloc, kCalloc, kMemalign, kNew, kNewArray, kAlignedNew, kCount };

struct Block {
  unsigned char* bytes = nullptr;
  size_t size = 0;
  size_t alignment = 0;
  Call call = Call::kMalloc;
  unsigned char fill = 0;

  [[nodiscard]] bool is_from_new() const { return call >= Call::kNew; }
};

std::atomic<unsigned> next_stack = 0;
std::shared_mutex allocation_mutex;
std::mutex exchange_mutex;
std::vector<Block> exchange;

void keep(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

[[gnu::noinline]] void allocate(Block& block) {
  const std::shared_lock lock(allocation_mutex);
  void* memory = nullptr;
  switch (block.call) {
    case Call::kCalloc:
      memory = std::calloc(1, block.size);
      break;
    case Call::kMemalign:
      memory = memalign(block.alignment, block.size);
      break;
    case Call::kNew:
      memory = operator new(block.size);
      break;
    case Call::kNewArray:
      memory = operator new[](block.size);
      break;
    case Call::kAlignedNew:
      memory = operator new(block.size, std::align_val_t{block.alignment});
      break;
    default:
      memory = std::malloc(block.size);
  }
  block.bytes = static_cast<unsigned char*>(memory);
  const bool is_aligned = block.call == Call::kMemalign || block.call == Call::kAlignedNew;
  if (reinterpret_cast<uintptr_t>(memory) % (is_aligned ? block.alignment : 16) != 0 ||
      (block.call == Call::kCalloc &&
       std::count(block.bytes, block.bytes + block.size, 0) != static_cast<long>(block.size))) {
    std::abort();
  }
  std::memset(memory, block.fill, block.size);
}

// The bits of `path` choose a call site at each level.
template <int kLevels>
[[gnu::noinline]] void allocate_by_path(Block& block, unsigned path) {
  if constexpr (kLevels == 0) {
    allocate(block);
  } else if (path % 2 == 0) {
    allocate_by_path<kLevels - 1>(block, path / 2);
    keep(&block);
  } else {
    allocate_by_path<kLevels - 1>(block, path / 2);
    keep(block.bytes);
  }
  keep(nullptr);
}

[[gnu::noinline]] void release(const Block& block) {
  if (block.call == Call::kNew) {
    operator delete(block.bytes, block.size);
  } else if (block.call == Call::kNewArray) {
    operator delete[](block.bytes);
  } else if (block.call == Call::kAlignedNew) {
    operator delete(block.bytes, std::align_val_t{block.alignment});
  } else {
    std::free(block.bytes);
  }
  keep(nullptr);
}

void resize(Block& block, size_t size) {
  const std::shared_lock lock(allocation_mutex);
  void* moved = std::realloc(block.bytes, size);
  if (moved == nullptr) std::abort();
  block.bytes = static_cast<unsigned char*>(moved);
}

void check_contents(const Block& block, size_t size) {
  if (std::count(block.bytes, block.bytes + size, block.fill) != static_cast<long>(size)) {
    std::abort();
  }
}

class Worker {
 public:
  Worker(unsigned seed, std::string_view mode) : random_(seed), mode_(mode) {}

  void run() {
    constexpr size_t kSteps = 4000;
    held_.reserve(kSteps);
    for (size_t step = 0; step < kSteps; ++step) {
      if (mode_ != "clean" && below(50) == 0) {
        plant();
      } else {
        behave();
      }
    }
    for (const Block& block : held_) release(block);
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  size_t random_size() { return below(size_t{2} << (below(60) == 0 ? below(19) : below(10))); }

  Block random_block() {
    return {nullptr, random_size(), size_t{16} << below(10),
            static_cast<Call>(below(static_cast<size_t>(Call::kCount))),
            static_cast<unsigned char>(below(256))};
  }

  void behave() {
    if (held_.size() < 20 || below(100) < 45) {
      allocate(held_.emplace_back(random_block()));
      return;
    }
    std::swap(held_[below(held_.size())], held_.back());
    Block& block = held_.back();
    check_contents(block, block.size);
    const size_t action = below(4);
    if (action == 0 && !block.is_from_new()) {
      const size_t size = 1 + (below(2) == 0 ? random_size() : block.size + below(9));
      resize(block, size);
      check_contents(block, std::min(size, block.size));
      std::memset(block.bytes, block.fill, block.size = size);
    } else if (action == 1) {
      const std::scoped_lock lock(exchange_mutex);
      std::swap(block, exchange[below(exchange.size())]);
    } else {
      release(block);
      held_.pop_back();
    }
  }

  // The values are ones that no canary or poison has.
  void scribble(unsigned char* start, size_t length) {
    for (size_t i = 0; i < length; ++i) start[i] = static_cast<unsigned char>(below(0x80));
    keep(start);
  }

  static void expect(const char* kind, const Block& block, long offset) {
    std::printf("%s %zu %ld\n", kind, block.size, offset);
  }

  void plant() {
    Block block = random_block();
    const size_t fault = below(mode_ == "full" ? 7 : 6);
    // Without a quarantine, nothing is left of a block that has been unmapped or reused.
    if (fault == 3 && mode_ != "full") block.size %= 1000;
    if (fault >= 5) block.size += 2;
    allocate_by_path<12>(block, next_stack++);
    switch (fault) {
      case 0:
        overflow(block);
        return;
      case 1:
      case 2:
        underflow(block, fault == 1 ? 1 + below(8) : 16);
        break;
      case 3: {
        expect("double_free", block, 0);
        const std::scoped_lock no_reuse_meanwhile(allocation_mutex);
        release(block);
        release(block);
        return;
      }
      case 4:
        expect("mismatched_free", block, 0);
        block.call = block.is_from_new() ? Call::kMalloc : Call::kNewArray;
        break;
      case 5: {
        const size_t offset = 1 + below(block.size - 1);
        expect("invalid_free", block, static_cast<long>(offset));
        std::free(block.bytes + offset);
        break;
      }
      default: {
        const size_t offset = below(block.size);
        expect("use_after_free", block, static_cast<long>(offset));
        release(block);
        scribble(block.bytes + offset, 1);
        return;
      }
    }
    release(block);
  }

  // Some are never freed, and some are resized first.
  void overflow(Block block) {
    const size_t skipped = below(3);
    expect("overflow", block, static_cast<long>(block.size + skipped));
    scribble(block.bytes + block.size + skipped, 1 + below(4));
    const size_t then = below(3);
    if (then == 0 && !block.is_from_new()) {
      resize(block, block.size + 100);
      check_contents(block, block.size);
    }
    if (then != 1) release(block);
  }

  void underflow(const Block& block, size_t length) {
    expect("underflow", block, -static_cast<long>(length));
    unsigned char* first = block.bytes - length;
    const auto changed = static_cast<unsigned char>((*first ^ 1) & 0x7f);
    scribble(first + 1, length - 1);
    *first = changed;
    keep(first);
  }

  std::mt19937_64 random_;
  std::string_view mode_;
  std::vector<Block> held_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  exchange.resize(64);
  for (Block& block : exchange) allocate(block);
  std::array<std::thread, 4> threads;
  auto seed = static_cast<unsigned>(std::atoi(argv[1])) * 100;
  for (std::thread& thread : threads) {
    thread = std::thread([=, seed = seed++] { Worker(seed, argv[2]).run(); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Block& block : exchange) release(block);
}
