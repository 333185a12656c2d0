#include "interposer/scan/marker.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>
#include <vector>

#include "interposer/accounts/heaps.h"

namespace heapledger {
namespace {

// Blocks of a pool, each of which has room for two pointers.
class Graph : public testing::Test {
 protected:
  using Links = std::array<uintptr_t, 2>;
  static constexpr size_t kBlocks = 300;

  void SetUp() override {
    for (size_t i = 0; i < kBlocks; ++i) block_table::insert({start(i), sizeof(Links), 1, heap_});
  }
  void TearDown() override {
    for (size_t i = 0; i < kBlocks; ++i) block_table::take(heap_, start(i));
  }

  uintptr_t start(size_t block) { return address_of(&blocks[block]); }

  std::vector<Mark> marks_from(const std::vector<uintptr_t>& roots) {
    const AddressSpace space;
    Nodes nodes;
    EXPECT_TRUE(nodes.build());
    Holders holders;
    Marker marker(space, nodes, holders);
    marker.add_root({{address_of(roots.data()), address_of(roots.data() + roots.size())}});
    EXPECT_TRUE(marker.finish());
    std::vector<Mark> marks;
    for (const TableIndex::Item& item : nodes.table().items()) marks.push_back(item.mark);
    return marks;
  }

  std::set<size_t> reached_from(std::vector<uintptr_t> pointers) {
    std::set<size_t> reached;
    for (size_t next = 0; next < pointers.size(); ++next) {
      const size_t block = (pointers[next] - start(0)) / sizeof(Links);
      if (pointers[next] != 0 && reached.insert(block).second) {
        pointers.insert(pointers.end(), blocks[block].begin(), blocks[block].end());
      }
    }
    return reached;
  }

  std::array<Links, kBlocks> blocks{};

 private:
  uint8_t heap_ = static_cast<uint8_t>(heaps::declare({.name = "graph", .can_be_scanned = true}));
};

TEST_F(Graph, AnInteriorPointerMakesAllBehindItOnlyPossible) {
  blocks[0] = {start(1), start(2)};
  const auto marks = marks_from({start(0) + 8, start(2)});
  EXPECT_EQ(marks[0], Mark::kPossible);
  EXPECT_EQ(marks[1], Mark::kPossible);
  EXPECT_EQ(marks[2], Mark::kReachable);
}

TEST_F(Graph, ALostCycleHasOneDefinitelyLostBlock) {
  for (size_t i = 0; i < 3; ++i) blocks[i][0] = start((i + 1) % 3);
  const auto marks = marks_from({});
  EXPECT_EQ(std::count(marks.begin(), marks.begin() + 3, Mark::kUnreached), 1);
  EXPECT_EQ(std::count(marks.begin(), marks.begin() + 3, Mark::kIndirect), 2);
}

TEST_F(Graph, AgreesWithASearchOfRandomGraphs) {
  std::mt19937 dice(2);
  for (int round = 0; round < 20; ++round) {
    for (Links& links : blocks) {
      for (uintptr_t& link : links) link = dice() % 2 == 0 ? start(dice() % kBlocks) : 0;
    }
    const std::vector roots = {start(dice() % kBlocks), start(dice() % kBlocks)};
    const auto marks = marks_from(roots);
    const auto reachable = reached_from(roots);
    std::vector<uintptr_t> with_leaders = roots;
    for (size_t i = 0; i < kBlocks; ++i) {
      ASSERT_EQ(marks[i] == Mark::kReachable, reachable.contains(i));
      if (marks[i] == Mark::kUnreached) with_leaders.push_back(start(i));
    }
    ASSERT_EQ(reached_from(with_leaders).size(), kBlocks);
  }
}

}  // namespace
}  // namespace heapledger
