// A collector's list, in its folder, of the processes whose ledgers it could not save.
//
// The file has its full size from the start, so that a full disk does not keep it from changing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace heapledger::ledger {

struct Drops {
  std::string service;  // Empty for several, once the file is full.
  uint64_t processes = 0;
  uint64_t first_start = 0;  // In seconds since 1970.
  uint64_t last_end = 0;
};

std::string drop_list_path(const std::string& folder);

// Empty if there is none.
std::vector<Drops> read_drop_list(const std::string& folder);

// Joins the entries of one service. False if it could not be written.
bool write_drop_list(const std::string& folder, const std::vector<Drops>& list);

}  // namespace heapledger::ledger
