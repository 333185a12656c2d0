#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/targets.h"

namespace heapledger::fuzz {
namespace {

std::string mutated(std::string input, std::mt19937& random) {
  for (uint32_t edits = 1 + random() % 3; edits > 0 && !input.empty(); --edits) {
    const size_t at = random() % input.size();
    const std::string piece = input.substr(random() % input.size(), 1 + random() % 12);
    switch (random() % 4) {
      case 0:
        input.erase(at, piece.size());
        break;
      case 1:
        input.insert(at, piece);
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ (1 << random() % 8));
    }
  }
  return input;
}

TEST(Fuzz, SeededMutationsAreAcceptedOrRefusedWithoutAFault) {
  constexpr int kInputs = 3000;
  for (const Target& target : targets) {
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds)
      EXPECT_TRUE(target.run(seed)) << target.name << ": " << seed;
    std::mt19937 random(1);
    int accepted = 0;
    for (int i = 0; i < kInputs; ++i)
      accepted += target.run(mutated(seeds[i % seeds.size()], random)) ? 1 : 0;
    EXPECT_GT(accepted, kInputs / 20) << target.name;
    EXPECT_LT(accepted, kInputs - kInputs / 20) << target.name;
  }
}

}  // namespace
}  // namespace heapledger::fuzz
