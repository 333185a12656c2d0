// Whose a stack is. docs/scopes.md gives the rules in words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "analysis/profile/frames.h"

namespace heapledger::analysis {

struct Owner {
  ScopeId scope = kUnknownScope;
  size_t frame = 0;  // The position in the stack that decided it.
  bool inferred = false;
  bool was_running = false;  // It owns code, and not bytes.
};

// Who owns the bytes that the stack allocated.
Owner owner_of_bytes(const Stack& stack);

// The same for a stack that may have lost its outer frames. The system does not get bytes that its
// caller, who was cut off, asked for: no gate would count them.
Owner owner_of_cut_stack(const Stack& stack);

// The second name by which options select a site: that of the native library, where the owner is a
// package or Python code. docs/python.md has examples.
ScopeId library_of(const Stack& stack, const Owner& owner);

// Whether a Python module was being imported, and whether it was a package that asked for the
// bytes, with none of the user's code in between.
enum class Import : uint8_t { kNone, kOfUsersCode, kOfPackage };
Import import_of(const Stack& stack);

// Whose code was running, for a stack that frees or touches memory.
Owner owner_of_code(const Stack& stack);

// The scopes from the owner outwards, with adjacent repeats merged.
using Chain = std::vector<ScopeId>;
void find_chain(const Stack& stack, const Owner& owner, Chain& chain);

// The first scope that is not the system; or the system, if nobody called it.
ScopeId caller_of_system(const Chain& chain);

// The innermost frame of the program's own code, or null.
const Frame* user_frame(const Stack& stack);

// The outermost frame of the owner's code before another scope's: the call that entered it.
size_t entry_position(const Stack& stack, const Owner& owner);

// The owner's first frame outside its own allocation helpers, which says what the block is for.
size_t operator_position(const Stack& stack, const Owner& owner);

// The pool that took these bytes as a chunk, or null.
const PoolRule* pool_of(const Stack& stack, const Owner& owner, std::string_view heap_name,
                        const ScopeRules& rules);

}  // namespace heapledger::analysis
