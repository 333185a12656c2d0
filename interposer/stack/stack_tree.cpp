#include "interposer/stack/stack_tree.h"

#include <algorithm>
#include <array>
#include <bit>

#include "collector/wire/site_id.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/steps.h"

namespace heapledger::stack_tree {
namespace {

constinit StableVector<Node, 15, 28> nodes;

// Finding every equal node would cost a table as large as the tree and a cache miss for each new
// frame. Remembering the recent ones finds most. A small process touches only the start.
constinit std::array<uint32_t, size_t{1} << 17> recent_nodes{};

}  // namespace

uint32_t child(uint32_t caller, uint32_t location) {
  const size_t slots =
      std::clamp<size_t>(std::bit_ceil(size_t{4} * count()), 4096, recent_nodes.size());
  const uint64_t hash = (uint64_t{caller} << 32 | location) * 0x9e3779b97f4a7c15;
  uint32_t& recent = recent_nodes[(hash >> 40) & (slots - 1)];
  // The newest node has no children yet.
  if (recent == 0 || caller == count() || get(recent).caller != caller ||
      get(recent).location != location) {
    recent = nodes.append({caller, location});
  }
  return recent;
}

uint32_t count() { return nodes.size(); }
const Node& get(uint32_t number) { return nodes[number]; }

void for_each_frame(uint32_t stack, FunctionRef<void(const wire::Location&)> visit) {
  for (uint32_t left = options().max_frames; stack != 0 && left > 0; --left) {
    visit(steps::location(get(stack).location));
    stack = get(stack).caller;
  }
}

uint32_t innermost_module(uint32_t stack) {
  return stack == 0 ? 0 : steps::location(get(stack).location).module;
}

uint64_t site_id(uint32_t stack, wire::Entry entry) {
  wire::SiteId id(entry);
  for_each_frame(stack, [&](const wire::Location& location) {
    if (location.module == 0) return;
    const modules::Module& module = modules::get(location.module);
    if (module.record.role != wire::ModuleRole::kInterposer) {
      id.add_frame(module.identity, location.offset);
    }
  });
  return id.value();
}

}  // namespace heapledger::stack_tree
