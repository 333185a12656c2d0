// Changing what a loaded object's symbols resolve to, by editing its tables in memory.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "interposer/platform/kernel.h"

namespace heapledger::elf {

struct Redirection {
  std::string_view name;
  uintptr_t target = 0;  // 0 hides the symbol, so that look-ups pass on to the next object.
};

// Makes all later look-ups that reach `definer` find the targets. That includes look-ups which
// skip the interposer: RTLD_DEEPBIND, RTLD_NEXT, and dlsym on a handle. Names that `definer` does
// not define are left out. False if the system does not let the table be written.
bool redirect_lookups(const link_map& definer, std::span<const Redirection> redirections);

// Takes back all of those that lead into `targets`.
void restore_lookups(const link_map& definer, Range targets);

// Moves the bindings that the loader has already made to those symbols, in every object. Only while
// the list of objects cannot change.
void redirect_bindings(const link_map& definer, std::span<const Redirection> redirections);

// For code that no thread is running. Does nothing if the system forbids writable code.
void replace_code(const link_map& map, uintptr_t address, std::span<const std::byte> code);

}  // namespace heapledger::elf
