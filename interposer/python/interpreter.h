// The process's CPython interpreter: which it is, and whether its frames may be read.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "interposer/platform/kernel.h"
#include "interposer/python/layout.h"

namespace heapledger::python {

enum class Stage : uint8_t {
  kAbsent,
  kLoaded,  // It may not even be relocated, so it is called only once it is on a stack.
  kRunning,
  kFinalizing,  // Or finalized. It frees the frames of other threads under them.
};

struct Interpreter {
  std::atomic<Stage> stage = Stage::kAbsent;
  Layout layout;
  const link_map* map = nullptr;
  Range extent;
  // _PyEval_EvalFrameDefault, and the cold part that a compiler split off.
  std::array<Range, 2> loop;
  uintptr_t (*this_thread_state)() = nullptr;
  uintptr_t (*state_with_gil)() = nullptr;  // Quicker, for a thread that has it.
  uintptr_t code_type = 0;
  uintptr_t type_type = 0;
  uintptr_t str_type = 0;
  uintptr_t int_type = 0;
  uintptr_t module_type = 0;
  uintptr_t function_type = 0;
  std::array<uintptr_t, 3> weak_types{};    // ref, which has subclasses, and the two proxies.
  std::array<uintptr_t, 4> reused_types{};  // tuple and frame, whose lists are linked; list, dict
  uint32_t heap = 0;                        // pymalloc; 0 if it uses another allocator.

  // The thread pointer of the one that finalizes it.
  std::atomic<uintptr_t> finalizer = 0;
  // These count what puts remembered addresses out of date.
  std::atomic<uint32_t> dead_code_objects = 0;
  std::atomic<uint32_t> changes = 0;  // Those, and memory that it has unmapped.
};

inline constinit Interpreter interpreter;

inline bool is_present() {
  return interpreter.stage.load(std::memory_order_relaxed) != Stage::kAbsent;
}

// For each library that arrives. Returns whether it is an interpreter that we can read, and leaves
// a note for any other.
bool adopt(const link_map& map);
void forget_library_at(Range extent);

// 0 if it has none of that name.
uintptr_t address_of_function(std::string_view name);
uintptr_t address_of_variable(std::string_view name);

template <class Function>
Function* function(std::string_view name) {
  return reinterpret_cast<Function*>(address_of_function(name));
}

// Once it is on a stack: whether it looks as its layout says. If not, it is given up with a note.
bool passes_inspection();

}  // namespace heapledger::python
