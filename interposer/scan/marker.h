// Sorting blocks into Valgrind's four classes, without recursion and in time linear in the heap.
#pragma once

#include <utility>

#include "interposer/scan/address_space.h"
#include "interposer/scan/holders.h"
#include "interposer/scan/nodes.h"
#include "interposer/scan/python_variables.h"

namespace heapledger {

class Marker {
 public:
  // `python` is null in a process without it.
  Marker(const AddressSpace& space, const Nodes& nodes, Holders& holders,
         PythonGraph* python = nullptr)
      : space_(space), nodes_(nodes), holders_(holders), python_(python) {}

  // Before any root. They get the data that they reach without passing through code.
  void add_variables(PythonVariables& variables);

  // All that the roots of one kind reach is marked before the next kind is looked at.
  void add_root(const Root& root);

  // After the last root. Blocks left kUnreached are definitely lost. False when out of memory.
  bool finish();

 private:
  // Lost blocks take the lead in their order.
  using Node = Nodes::Node;

  struct Pending {
    Node node = 0;
    Holders::Way way{};
  };
  static constexpr Holders::Way kOnlyPossible = {0, 0};

  // What pointers are found in.
  struct Origin {
    Mark passes_on = Mark::kReachable;
    const Root* root = nullptr;  // Either this, or the next two.
    Node block = 0;              // The table's blocks within it are left out.
    Holders::Way way{};
  };

  void scan(Range words, const Origin& origin);
  void scan_words(Range words, const Origin& origin);
  void scan_for_device_blocks(Range words, const Origin& origin);
  DeviceIndex::Keeper keeper_of(const Origin& origin);
  void follow(uintptr_t word_address, Node node, const Origin& origin);
  void keep(const Pending& pending);
  void scan_block(const Pending& pending);
  void prefetch_targets(Node node) const;
  void scan_pending();
  bool keep_what_python_will_free_or_has_dropped();
  void keep_device_blocks_for_other_reasons();
  void lead(Node node);
  [[nodiscard]] bool stands_for_start(uintptr_t pointer, Node node) const;
  [[nodiscard]] bool is_vtable(uintptr_t address) const;

  const AddressSpace& space_;
  const Nodes& nodes_;
  Holders& holders_;
  PythonGraph* python_;
  wire::HolderKind kind_of_roots_{};
  ScratchBuffer<Pending> pending_;
  ScratchBuffer<Pending> in_hand_;
  bool postpones_code_ = false;
  ScratchBuffer<Pending> postponed_;
  std::pair<uint32_t, DeviceIndex::Keeper> last_keeper_{};  // With its site.
  Node leader_ = 0;  // The lost block whose dependants are being marked.
};

}  // namespace heapledger
