// The globals of Python's modules and their attributes, such as `logger.history`, as the first
// roots of a scan. That decides only who is said to hold a block: the interpreter reaches them all
// anyway.
#pragma once

#include "interposer/scan/python_graph.h"

namespace heapledger {

class PythonVariables {
 public:
  PythonVariables(const Nodes& nodes, PythonGraph& graph) : nodes_(nodes), graph_(graph) {}

  // Those with the shortest names first. `claim` gets a number for the variable and the word that
  // points to its value, and says whether no other had that value.
  using Claim = FunctionRef<bool(uint32_t variable, uintptr_t slot)>;
  void for_each(Claim claim);

  // As a number of stack/names.h, or 0.
  uint32_t name_of(uint32_t variable);

 private:
  enum class Has : uint8_t { kItems, kAttributes };
  struct Variable {
    uintptr_t name = 0;   // A str.
    uintptr_t value = 0;  // Of a module or class, its dict.
    uint32_t parent = 0;  // Counted from 1.
    uint8_t depth = 0;
    Has has = Has::kItems;
  };

  void add_modules();
  void consider(uint32_t parent, uintptr_t key, uintptr_t slot, Claim claim);
  bool is_special(uintptr_t key);
  void append_name(uint32_t variable, python::LongText& text);

  const Nodes& nodes_;
  PythonGraph& graph_;
  ScratchBuffer<Variable> variables_;
};

}  // namespace heapledger
