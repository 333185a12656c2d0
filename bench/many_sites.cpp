// many_sites N BYTES keeps one block of that size from each of N different stacks.
#include <array>
#include <cstdlib>
#include <utility>

namespace {

size_t block_bytes = 0;
void** volatile kept = nullptr;

void descend(size_t path, int depth);

template <size_t kTurn>
[[gnu::noipa]] void turn(size_t path, int depth) {
  descend(path, depth);
  asm volatile("");  // Keeps the frame.
}

template <size_t... kTurn>
constexpr auto make_turns(std::index_sequence<kTurn...> /*all*/) {
  return std::array{turn<kTurn>...};
}

// Each digit of the path chooses a function.
void descend(size_t path, int depth) {
  static constexpr auto kTurns = make_turns(std::make_index_sequence<10>());
  if (depth > 0) return kTurns[path % kTurns.size()](path / kTurns.size(), depth - 1);
  auto* block = static_cast<void**>(std::malloc(block_bytes));
  *block = kept;
  kept = block;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  block_bytes = std::strtoul(argv[2], nullptr, 10);
  const size_t count = std::strtoul(argv[1], nullptr, 10);
  for (size_t path = 0; path < count; ++path) descend(path, 7);
}
