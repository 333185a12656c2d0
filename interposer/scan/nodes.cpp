#include "interposer/scan/nodes.h"

#include "interposer/accounts/site_table.h"
#include "interposer/python/interpreter.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger {

bool Nodes::build() {
  return blocks_.build() && small_.build() && table_.build() && devices_.build();
}

std::optional<Nodes::Facts> Nodes::describe(Node node) const {
  if (node >= kOnDevice) {
    const DeviceIndex::Item& item = devices_.items()[node - kOnDevice];
    return Facts{item.bytes, item.site};
  }
  if (node >= kInTable) {
    const TableIndex::Item& item = table_.items()[node - kInTable];
    return Facts{item.bytes(), item.block.site, item.block.counting};
  }
  if (node >= kSmall) {
    const SmallIndex::Item& item = small_.items()[node - kSmall];
    return Facts{{item.address, item.address + item.size}, item.site};
  }
  const auto block = BlockIndex::describe(node);
  if (!block) return std::nullopt;
  return Facts{{node, node + block->size}, block->tag.site(), block->tag.counting()};
}

bool Nodes::is_pythons(Node node) const {
  if (node >= kSmall) return node < kInTable;
  const auto block = python::is_present() ? BlockIndex::describe(node) : std::nullopt;
  const uint32_t stack = block ? sites::get(block->tag.site()).stack : 0;
  const uint32_t module = stack_tree::innermost_module(stack);
  return module != 0 && (modules::get(module).map == python::interpreter.map ||
                         modules::get(module).record.role == wire::ModuleRole::kPythonFile);
}

}  // namespace heapledger
