// Noticing that a module has been unloaded.
//
// The loader frees a module's link_map right after unmapping it, while it still holds its own lock.
// Watching that block therefore catches every unload, whoever asked for it, before anything else
// can be loaded at the same address.
#pragma once

#include <link.h>

namespace heapledger::tracking {

void watch_for_unload(const link_map* map);
void forget_module(const link_map* map);

// After dlclose, for a program whose own malloc serves the loader, so that we see no such block.
void forget_unwatched_modules();

}  // namespace heapledger::tracking
