// From a frame's code object and instruction to a location: a file, a function and a line.
#pragma once

#include <cstdint>
#include <optional>

#include "interposer/python/objects.h"

namespace heapledger::python::code {

// For a frame that can be read. Equal places have one number, whatever object the code is in. It is
// 0 for a frame that a traceback does not show, and empty for what is no frame.
std::optional<uint32_t> location_of(uintptr_t frame, ObjectReader& reader);

// The one location of all frames of the import system; 0 until there has been one.
uint32_t import_location();

bool is_top_level(uint32_t location);

// Before a code object is freed, since its address will come back.
void forget(uintptr_t object);

}  // namespace heapledger::python::code
