#include "interposer/scan/holders.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "collector/wire/site_id.h"

namespace heapledger {

// Variables count word by word, so that each keeps its name. But an array of pointers must add up,
// so a long run of words that lead to one site gets a new root only when its length has doubled.
Holders::Way Holders::way_from(const Root& root, uintptr_t word_address, uint32_t site) {
  constexpr uint32_t kWordsApart = 8;
  constexpr uintptr_t kWidestGap = 1024;
  const auto is_here = [&](uint32_t number) {
    return number != 0 && roots_[number - 1].kind == root.kind &&
           roots_[number - 1].module == root.module && roots_[number - 1].holding_site == root.site;
  };
  const auto latest = static_cast<uint32_t>(roots_.size());
  if (root.module == 0 && is_here(latest)) return {latest};
  Run& run = runs_[site % runs_.size()];
  if (run.site != site || !is_here(run.root) || word_address - run.last_word > kWidestGap)
    run = {site};
  run.last_word = word_address;
  if (++run.words > kWordsApart && !is_power_of_two(run.words)) return {run.root};
  roots_.push_back(
      {0, root.kind, root.site, root.module, root.module == 0 ? 0 : word_address - root.base});
  has_failed_ |= roots_.failed();
  return {run.root = static_cast<uint32_t>(roots_.size())};
}

Holders::Way Holders::way_from_python_variable(uint32_t number) {
  roots_.push_back({.kind = wire::HolderKind::kGlobal, .offset = number, .name = kPythonVariable});
  has_failed_ |= roots_.failed();
  return {static_cast<uint32_t>(roots_.size())};
}

size_t Holders::home_of(Way way, uint32_t site) const {
  return wire::mix_id(wire::mix_id(way.root, uint64_t{site} << 32), way.holding_site) &
         (edges_.size() - 1);
}

Holders::Edge& Holders::slot_for(Way way, uint32_t site) const {
  for (size_t place = home_of(way, site);; ++place) {
    Edge& edge = edges_[place & (edges_.size() - 1)];
    if (edge.way.root == 0 || (edge.way == way && edge.site == site)) return edge;
  }
}

bool Holders::grow() {
  constexpr size_t kMostSlots = size_t{1} << 24;
  const size_t slots = std::max<size_t>(1024, 4 * edges_.size());
  Buffer<Edge> larger;
  if (slots > kMostSlots || !larger.extend_table(slots)) return false;
  const ScratchBuffer<Edge> old(std::exchange<Buffer<Edge>>(edges_, larger));
  for (const Edge& edge : old) {
    if (edge.way.root != 0) slot_for(edge.way, edge.site) = edge;
  }
  return true;
}

void Holders::wait_with(const Edge& edge) {
  newest_ = (newest_ + 1) % waiting_.size();
  store(std::exchange(waiting_[newest_], edge));
  if (!edges_.empty()) __builtin_prefetch(&edges_[home_of(edge.way, edge.site)]);
}

void Holders::store(const Edge& edge) {
  if (edge.way.root == 0 || has_failed_) return;
  has_failed_ = 2 * edge_count_ >= edges_.size() && !grow();
  if (has_failed_) return;
  Edge& slot = slot_for(edge.way, edge.site);
  if (slot.way.root == 0) ++edge_count_;
  slot = {edge.way, edge.site, slot.bytes + edge.bytes};
}

// The table is at most half full, so its second half has room for the sorted edges.
bool Holders::group_edges_by_site() {
  const auto unused =
      std::ranges::remove(edges_, 0U, [](const Edge& edge) { return edge.way.root; });
  const std::span<Edge> used(edges_.begin(), unused.begin());
  if (used.empty()) return false;
  const size_t sites = size_t{std::ranges::max(used, {}, &Edge::site).site} + 1;
  if (!first_edges_.extend_table(sites + 1)) return false;
  for (const Edge& edge : used) ++first_edges_[edge.site];
  first_edges_[0] += static_cast<uint32_t>(used.size());
  std::partial_sum(first_edges_.begin(), first_edges_.end(), first_edges_.begin());
  for (const Edge& edge : used) edges_[--first_edges_[edge.site]] = edge;
  for (uint32_t site = 0; site < sites; ++site) {
    std::ranges::sort(edges_of(site), {},
                      [](const Edge& edge) { return std::pair(edge.way.root, ~edge.bytes); });
  }
  return true;
}

std::span<Holders::Edge> Holders::edges_of(uint32_t site) const {
  if (size_t{site} + 1 >= first_edges_.size()) return {};
  return {edges_.begin() + first_edges_[site], edges_.begin() + first_edges_[site + 1]};
}

Holders::Share Holders::largest_share(uint32_t site) const {
  Share largest;
  Share share = {site};
  for (const Edge& edge : edges_of(site)) {
    if (edge.way.root != share.root) share = {site, edge.way.root};
    share.bytes += edge.bytes;
    if (largest.root == 0 || share.bytes > largest.bytes) largest = share;
  }
  return largest;
}

// Outwards from the site, along the heaviest edge that does not lead back.
void Holders::list_path(const Share& share, Buffer<wire::Holder>& paths) const {
  std::array<uint32_t, wire::kLongestHolderPath> chain = {share.site};
  size_t length = 1;
  for (bool is_cut = false; !is_cut;) {
    const auto edges = std::ranges::equal_range(edges_of(chain[length - 1]), share.root, {},
                                                [](const Edge& edge) { return edge.way.root; });
    const auto next = std::ranges::find_if(edges, [&](const Edge& edge) {
      return std::ranges::count(std::span(chain).first(length), edge.way.holding_site) == 0;
    });
    if (next != edges.end() && next->way.holding_site == Way::kNoBlock) break;
    is_cut = next == edges.end() || length + 1 == chain.size();
    chain[length++] = is_cut ? 0 : next->way.holding_site;
  }
  wire::Holder first = roots_[share.root - 1];
  first.site = share.site;
  first.bytes = share.bytes;
  paths.push_back(first);
  while (--length != 0) paths.push_back({share.site, wire::HolderKind::kBlock, chain[length]});
}

void Holders::list_paths(Buffer<wire::Holder>& paths) {
  for (Edge& edge : waiting_) store(std::exchange(edge, {}));
  if (has_failed_ || !group_edges_by_site()) return;
  ScratchBuffer<Share> shares;
  for (uint32_t site = 0; site < first_edges_.size(); ++site) {
    if (const Share share = largest_share(site); share.root != 0) shares.push_back(share);
  }
  if (shares.size() > kMostPaths) {
    std::ranges::nth_element(shares, &shares[kMostPaths], std::greater(), &Share::bytes);
    shares.resize(kMostPaths);
  }
  for (const Share& share : shares) list_path(share, paths);
  if (shares.failed() || paths.failed()) paths.release();
}

}  // namespace heapledger
