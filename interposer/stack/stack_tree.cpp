#include "interposer/stack/stack_tree.h"

#include <atomic>

#include "collector/wire/site_id.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/names.h"
#include "interposer/stack/steps.h"

namespace heapledger::stack_tree {
namespace {

// A node's children form a list, so a new stack is looked up among nodes that were made or used
// just before, and are still in the cache. A link is a node's number, or else ends the list and
// holds the label of its owner.
constexpr uint32_t kIsNode = uint32_t{1} << 31;
constexpr int kLongestList = 16;

struct LinkedNode {
  Node node;
  uint32_t first_child = 0;
  uint32_t next_sibling = 0;
};

constinit StableVector<LinkedNode, 14, 28> nodes;
constinit uint32_t first_root = 0;
constinit WordMap unlisted_children;

uint32_t& first_link_of(uint32_t node) { return node == 0 ? first_root : nodes[node].first_child; }

uint32_t& last_link_of(uint32_t node) {
  uint32_t* link = &first_link_of(node);
  while ((*link & kIsNode) != 0) link = &nodes[*link ^ kIsNode].next_sibling;
  return *link;
}

[[gnu::noinline]] uint32_t unlisted_child(uint32_t caller, uint32_t location) {
  const uint64_t key = uint64_t{caller} << 32 | location;
  if (const uint64_t known = unlisted_children.find(key)) return static_cast<uint32_t>(known);
  const uint32_t number = nodes.append({{caller, location}});
  return unlisted_children.set(key, number) ? number : 0;
}

}  // namespace

uint32_t child(uint32_t caller, uint32_t location) {
  uint32_t* link = &first_link_of(caller);
  for (int listed = 1; (*link & kIsNode) != 0; ++listed) {
    LinkedNode& sibling = nodes[*link ^ kIsNode];
    if (sibling.node.location == location) return *link ^ kIsNode;
    if (listed == kLongestList) return unlisted_child(caller, location);
    link = &sibling.next_sibling;
  }
  const uint32_t number = nodes.append({{caller, location}, 0, *link});
  // A forked child must not find the link without the node.
  std::atomic_thread_fence(std::memory_order_release);
  if (number != 0) *link = number | kIsNode;
  return number;
}

uint32_t label(uint32_t node) { return last_link_of(node); }
void set_label(uint32_t node, uint32_t label) { last_link_of(node) = label; }

uint32_t count() { return nodes.size(); }
const Node& get(uint32_t number) { return nodes[number].node; }

void for_each_frame(uint32_t stack, FunctionRef<void(const wire::Location&)> visit) {
  for (uint32_t left = options().max_frames; stack != 0 && left > 0; --left) {
    visit(steps::location(get(stack).location));
    stack = get(stack).caller;
  }
}

uint32_t innermost_module(uint32_t stack) {
  return stack == 0 ? 0 : steps::location(get(stack).location).module;
}

uint64_t site_id(uint32_t stack, std::string_view heap_name) {
  wire::SiteId id(heap_name);
  for_each_frame(stack, [&](const wire::Location& location) {
    if (location.module == 0) return;
    const modules::Module& module = modules::get(location.module);
    if (location.function != 0) {
      const uint64_t name = wire::text_identity(names::get(location.function));
      id.add_frame(wire::function_identity(module.identity, name), location.offset);
    } else if (module.record.role != wire::ModuleRole::kInterposer) {
      id.add_frame(module.identity, location.offset);
    }
  });
  return id.value();
}

}  // namespace heapledger::stack_tree
