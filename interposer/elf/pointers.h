// Replacing pointers to functions in a running process, wherever a loaded object keeps one: in the
// slots that the loader has filled, and in variables that the program has copied it to.
#pragma once

#include <link.h>

#include <cstdint>

#include "interposer/platform/function_ref.h"

namespace heapledger::elf {

// False while the loader may still be writing to it.
bool is_relocated(const link_map& map);

// Some programs open the loader's part of an object again, and leave it so.
enum class Loader : uint8_t { kMayBeAtWork, kIsIdle };

// `replacement_for` is asked about every word, and answers 0 to leave it alone. False if the part
// that the loader may be about to close was left out. Only while the list of objects cannot change.
bool replace_pointers(const link_map& map, Loader loader,
                      FunctionRef<uintptr_t(uintptr_t word)> replacement_for);

}  // namespace heapledger::elf
