// The ELF files that the program has loaded, and the Python files that it has run. The former are
// found without the loader's lock. A module keeps its
// number and its names after it is unloaded, and gets them back if the same file is loaded again.
//
// Unless a function says otherwise, its caller holds the tables lock.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "collector/wire/records.h"
#include "interposer/platform/kernel.h"

namespace heapledger::modules {

struct Module {
  wire::Module record;
  uint64_t identity = 0;  // wire::module_identity

  // Of the current load; empty while there is none.
  const link_map* map = nullptr;
  uintptr_t bias = 0;
  Range extent;
  uintptr_t frame_index = 0;  // Its .eh_frame_hdr, or 0.
  size_t thread_local_bytes = 0;
  bool has_run = false;
};

// Numbered from 1. Any thread may read a module's record and identity at any time.
uint32_t count();
Module& get(uint32_t number);

// Adds what the loader has mapped since the last call. Only while its list cannot change.
void add_loaded();

// Adds a library that the interposer has mapped for itself.
void add_private(Range extent);

// The same number for the same path; 0 when out of memory.
uint32_t of_python_file(std::string_view path);

// The number of the module that holds `address`, or 0.
uint32_t containing(uintptr_t address);

// Any thread may ask at any time, of any address.
bool is_known(const link_map* map);

// Notes that the loader has unmapped this object, and returns where it was.
Range remove(const link_map* map);

}  // namespace heapledger::modules
