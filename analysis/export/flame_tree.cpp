#include "analysis/export/flame_tree.h"

#include <algorithm>

#include "analysis/base/text.h"

namespace heapledger::analysis {

uint32_t FlameTree::label_of(const Profile& profile, const Frame& frame) {
  uint32_t& id = frame_labels_[&frame];
  if (id != 0) return id;
  Frame function = frame;
  if (frame.address->function_start != 0) function.offset = frame.address->function_start;
  const Label label = {truncated(likely_title(function), 200), profile.scope_name(frame.scope)};
  const auto [entry, is_new] = label_ids_.try_emplace(label, labels_.size());
  if (is_new) labels_.push_back(label);
  return id = entry->second;
}

void FlameTree::add(const Profile& profile, const Stack& stack, const Values& values) {
  const size_t owner = owner_of_bytes(stack).frame;
  uint32_t node = 0;
  const auto count = [&] {
    for (size_t index = 0; index < values.size(); ++index)
      nodes_[node].values[index] += values[index];
  };
  count();
  for (size_t position = stack.size(); position-- > owner;) {
    if (!stack[position]->is_listed() && position != owner) continue;
    const uint32_t label = label_of(profile, *stack[position]);
    const auto [child, is_new] = children_.try_emplace({node, label}, nodes_.size());
    if (is_new) nodes_.push_back({node, label});
    node = child->second;
    count();
  }
}

void FlameTree::write(JsonWriter& json) const {
  constexpr size_t kMostNodes = 20'000;
  // A node's largest share is never above its parent's, so a threshold keeps a tree.
  std::vector<double> shares;
  shares.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    double& share = shares.emplace_back(0);
    for (size_t index = 0; index < node.values.size(); ++index) {
      const auto whole = static_cast<double>(nodes_[0].values[index]);
      if (whole != 0) share = std::max(share, static_cast<double>(node.values[index]) / whole);
    }
  }
  double threshold = 0;
  if (shares.size() > kMostNodes) {
    std::vector<double> sorted = shares;
    std::ranges::nth_element(sorted, sorted.begin() + kMostNodes, std::greater());
    threshold = sorted[kMostNodes];
  }
  std::vector<uint32_t> kept;
  std::vector<uint32_t> positions(nodes_.size());
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    if (node != 0 && shares[node] <= threshold) continue;
    positions[node] = kept.size();
    kept.push_back(node);
  }
  json.array(kept, [&](uint32_t index) {
    const Node& node = nodes_[index];
    json.tuple(positions[node.parent], labels_[node.label].first, labels_[node.label].second,
               std::span<const uint64_t>(node.values));
  });
}

}  // namespace heapledger::analysis
