#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/report/json_writer.h"

namespace heapledger::analysis {

// Stacks merged by function from the outermost frame, for a flame graph.
class FlameTree {
 public:
  using Values = std::array<uint64_t, 4>;

  // Plumbing is left out, and so are the frames inside the owner's.
  void add(const Profile& profile, const Stack& stack, const Values& values);

  // [[parent, name, scope, [value...]]...] with each parent before its children. Nodes too narrow
  // to see in any of the values are folded into their parents.
  void write(JsonWriter& json) const;

 private:
  struct Node {
    uint32_t parent = 0;
    uint32_t label = 0;
    Values values{};
  };
  using Label = std::pair<std::string, std::string>;  // The function and its scope.

  uint32_t label_of(const Profile& profile, const Frame& frame);

  std::vector<Node> nodes_{1};
  std::vector<Label> labels_{{"all", ""}};
  absl::flat_hash_map<Label, uint32_t> label_ids_;
  absl::flat_hash_map<const Frame*, uint32_t> frame_labels_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
};

}  // namespace heapledger::analysis
