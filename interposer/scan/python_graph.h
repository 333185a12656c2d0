// What the leak scan must know of Python's objects, beyond their pointers.
//
// The garbage collector has every container in a list, which keeps none alive. Nor does a weak
// reference. And a cycle that it has yet to collect is not lost: all references that its objects
// count come from within. An object that counts more than can be found is held by a reference that
// someone forgot to drop.
#pragma once

#include "interposer/python/objects.h"
#include "interposer/scan/address_space.h"
#include "interposer/scan/nodes.h"

namespace heapledger {

class PythonGraph {
 public:
  using Node = Nodes::Node;

  PythonGraph(const AddressSpace& space, const Nodes& nodes, bool is_shutting_down)
      : space_(space), nodes_(nodes), is_shutting_down_(is_shutting_down) {}

  [[nodiscard]] python::ObjectReader& reader() { return reader_; }

  // Whether a word of `source`, which is 0 for a root, points into `node` without keeping it.
  bool is_weak(Node source, uintptr_t word_address, Node node) {
    return is_in_weak_reference(source, word_address) ||
           is_collectors_link(source, word_address, node);
  }

  // The words that may be pointers. A str has padding, with bits of what lay there before, and an
  // object that waits in a free list has all its old contents. But so has one that is being freed,
  // so they are left out only at the shutdown, whose lost blocks must last until the end to count.
  [[nodiscard]] Range words_of(Range small_block) const;

  // If the block is an int that may point into a native block, as those of ctypes do; or 0.
  [[nodiscard]] uintptr_t address_in(Range block) const;

  // A module, function or class, from which most of the program can be reached.
  bool is_code(uintptr_t object, Node node);

  // Once all reachable blocks are marked. False when out of memory.
  bool for_each_garbage(FunctionRef<void(Node)> visit);

 private:
  struct Unreached {
    Node node = 0;
    uintptr_t container = 0;  // The object, if it is in the collector's list.
    uint32_t references = 0;
    bool is_lost = false;
  };

  bool is_in_weak_reference(Node source, uintptr_t word_address);
  bool is_collectors_link(Node source, uintptr_t word_address, Node node);
  bool has_container_after(uintptr_t header);
  uintptr_t container_in(Node node);
  void for_each_target(Node node, FunctionRef<void(Unreached&, uintptr_t word)> visit);

  const AddressSpace& space_;
  const Nodes& nodes_;
  bool is_shutting_down_;
  python::ObjectReader reader_;
  ScratchBuffer<Unreached> unreached_;
};

}  // namespace heapledger
