// `heapledger collect`, from its parsed options on.
#pragma once

#include <string>
#include <vector>

namespace heapledger::cli {

struct CollectOptions {
  std::vector<std::string> addresses;
  std::string folder;
  std::string token_file;
  bool verbose = false;
};

// Returns the exit status.
int collect(const CollectOptions& options);

}  // namespace heapledger::cli
