// Who keeps reachable bytes alive. The marker tells this through which root, and from a block of
// which site, it has first reached each block. That graph is about as small as the table of sites.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "interposer/platform/buffer.h"
#include "interposer/scan/root.h"

namespace heapledger {

class Holders {
 public:
  // Paths for all of TensorFlow's sites would double the scan and the ledger.
  static constexpr size_t kMostPaths = 4096;

  // How a block was reached.
  struct Way {
    static constexpr uint32_t kNoBlock = UINT32_MAX;
    uint32_t root = 0;  // 0 if it is not known.
    uint32_t holding_site = kNoBlock;

    bool operator==(const Way&) const = default;
  };

  // For a word of `root` that points to a block of `site`.
  Way way_from(const Root& root, uintptr_t word_address, uint32_t site);

  // Its path has kPythonVariable for a name, and that number for an offset.
  static constexpr uint32_t kPythonVariable = UINT32_MAX;
  Way way_from_python_variable(uint32_t number);

  void add(Way way, uint32_t site, uint64_t bytes) {
    if (Edge& last = waiting_[newest_]; last.way == way && last.site == site) {
      last.bytes += bytes;
    } else {
      wait_with({way, site, bytes});
    }
  }

  // Appends the paths that keep most bytes, one for a site, or nothing if memory has run out.
  // Nothing can be added afterwards.
  void list_paths(Buffer<wire::Holder>& paths);

 private:
  struct Edge {
    Way way;  // Its root is 0 in a free slot.
    uint32_t site = 0;
    uint64_t bytes = 0;
  };
  // What one root keeps of a site.
  struct Share {
    uint32_t site = 0;
    uint32_t root = 0;
    uint64_t bytes = 0;
  };
  // The latest root with a pointer to a site.
  struct Run {
    uint32_t site = 0;
    uint32_t root = 0;
    uint32_t words = 0;
    uintptr_t last_word = 0;
  };

  void wait_with(const Edge& edge);
  void store(const Edge& edge);
  [[nodiscard]] size_t home_of(Way way, uint32_t site) const;
  [[nodiscard]] Edge& slot_for(Way way, uint32_t site) const;
  bool grow();
  bool group_edges_by_site();
  // By root, and the heaviest first.
  [[nodiscard]] std::span<Edge> edges_of(uint32_t site) const;
  [[nodiscard]] Share largest_share(uint32_t site) const;
  void list_path(const Share& share, Buffer<wire::Holder>& paths) const;

  ScratchBuffer<wire::Holder> roots_;
  std::array<Run, 256> runs_{};
  ScratchBuffer<Edge> edges_;
  size_t edge_count_ = 0;
  ScratchBuffer<uint32_t> first_edges_;  // By site, once the edges are grouped.
  std::array<Edge, 16> waiting_{};       // For their slots to be fetched from memory.
  size_t newest_ = 0;
  bool has_failed_ = false;
};

}  // namespace heapledger
