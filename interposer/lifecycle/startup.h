// Setting up. Most of it happens at the first call into the interposer, which may come before any
// constructor and from deep inside libc, and so calls nothing in libc that locks or allocates.
#pragma once

#include <link.h>

#include <string_view>

#include "collector/wire/attach.h"
#include "interposer/elf/pointers.h"
#include "interposer/platform/kernel.h"

namespace heapledger {

void start_up();

// In its place, for lifecycle/attach.h, with the list of objects locked. Returns why it cannot.
std::string_view start_up_late(const wire::Invitation& invitation);

// Whether the process is past start_up, so that modules now come from dlopen.
bool has_started_up();

// Registers our exit and fork handlers with libc. They must be the first, so that they run last at
// exit and first in a child. Called by our constructor, or earlier by whatever would get ahead of
// it.
void register_with_libc();

// entry/ defines these, which make the bindings that a preload alone does not get: at start-up,
// when an object comes and goes, and when its code first runs.
void bind_entry_points();
void bind_new_library(const link_map& map, bool may_have_run);
void unbind_library_at(Range extent);
void bind_late_entry_points(const link_map& map);
void bind_python();

// And these in a process that is joined late, with the list of objects locked. The second returns
// false if it should be called again.
void bind_late();
bool bind_stragglers(elf::Loader loader);
void unbind_late();

}  // namespace heapledger
