#pragma once

#include <string>
#include <vector>

namespace heapledger::doctor {

struct NeededLibraries {
  std::vector<std::string> found;    // Paths, in the order in which symbols are looked up.
  std::vector<std::string> missing;  // Sonames.
  std::string complaint;             // The loader's first, if it has any.
};

// What the program would load at start-up, LD_PRELOAD included. Asks this system's loader, as ldd
// does, so none of the program's code runs.
NeededLibraries find_needed_libraries(const std::string& program);

}  // namespace heapledger::doctor
