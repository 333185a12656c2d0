// many_blocks N [wait] leaves N small blocks at exit, half of them reachable and half lost. Each
// points to two others of its half, one at random and into its middle, so that the leak scan gets
// no help from the caches.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

struct Node {
  Node* previous;
  char* inside_another;
  std::array<char, 32> payload;
};

Node* volatile kept;

[[gnu::noinline]] Node* make_graph(size_t count) {
  std::vector<Node*> nodes(count);
  for (Node*& node : nodes) node = new Node();
  std::mt19937_64 random(1);
  std::shuffle(nodes.begin(), nodes.end(), random);
  for (size_t i = 1; i < count; ++i) {
    nodes[i]->previous = nodes[i - 1];
    nodes[i]->inside_another = nodes[random() % count]->payload.data();
  }
  return nodes.back();
}

}  // namespace

int main(int argc, char** argv) {
  const size_t half = argc > 1 ? std::strtoul(argv[1], nullptr, 10) / 2 : 0;
  if (half == 0) return 2;
  kept = make_graph(half);
  kept = make_graph(half);
  if (argc > 2) pause();
}
