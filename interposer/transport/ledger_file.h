// The ledger that a process writes when there is no collector. Callers hold the stream lock.
//
// Each process has its own file, to which its later exec images append. If the name has no %p, the
// first process takes it, and those that find it in use put their ID before the extension.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace heapledger::ledger_file {

// Fixes the name, before the program can change its folder.
void configure();

// Returns 0 or an error. A forked child that fails goes on in the file that it inherited.
long open();

std::string_view path();

// Takes whole chunks. Returns their size, or an error.
long append(std::span<const uint8_t> chunks);

}  // namespace heapledger::ledger_file
