// Walking the stacks of a decoded process.
#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <vector>

#include "collector/ledger/ledger.h"
#include "collector/wire/site_id.h"

namespace heapledger::ledger {

// The numbers of a stack's locations, innermost first:
//
//   for (uint32_t location : Stack(process, site.where.stack)) ...
class Stack {
 public:
  Stack(const Stacks& stacks, uint32_t node)
      : nodes_(stacks.nodes.data()), node_(node), frames_left_(stacks.max_frames) {}

  [[nodiscard]] Stack begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  uint32_t operator*() const { return nodes_[node_].location; }
  Stack& operator++() {
    node_ = nodes_[node_].caller;
    --frames_left_;
    return *this;
  }
  bool operator==(std::default_sentinel_t /*end*/) const { return node_ == 0 || frames_left_ == 0; }

 private:
  const Node* nodes_;
  uint32_t node_;
  uint32_t frames_left_;
};

// Whether the stack is as long as was recorded, so that its outer frames may be missing.
inline bool is_cut_off(const Stacks& stacks, uint32_t node) {
  uint32_t frames = 0;
  for (Stack stack(stacks, node); stack != Stack::end(); ++stack) ++frames;
  return frames != 0 && frames == stacks.max_frames;
}

// The IDs that reports show and --guard=site:ID takes. The stacks must outlive it.
class SiteIds {
 public:
  explicit SiteIds(const Stacks& stacks) : stacks_(stacks), identities_(stacks.modules.size()) {
    for (size_t number = 1; number < identities_.size(); ++number) {
      const Module& module = stacks.modules[number];
      if (module.role == wire::ModuleRole::kInterposer) continue;
      identities_[number] = wire::module_identity(module.build_id, module.path);
    }
    for (const std::string& name : stacks.names) of_names_.push_back(wire::text_identity(name));
  }

  [[nodiscard]] uint64_t of(uint32_t stack, std::string_view heap_name) const {
    wire::SiteId id(heap_name);
    for (const uint32_t number : Stack(stacks_, stack)) {
      const wire::Location& location = stacks_.locations[number];
      const std::optional<uint64_t>& identity = identities_[location.module];
      if (!identity) continue;
      id.add_frame(location.function == 0
                       ? *identity
                       : wire::function_identity(*identity, of_names_[location.function]),
                   location.offset);
    }
    return id.value();
  }

 private:
  const Stacks& stacks_;
  std::vector<std::optional<uint64_t>> identities_;  // By module; none for those that IDs skip.
  std::vector<uint64_t> of_names_;
};

inline uint64_t site_id(const Process& process, const wire::Site& site) {
  return SiteIds(process).of(site.stack, process.heaps[site.heap].name);
}

}  // namespace heapledger::ledger
