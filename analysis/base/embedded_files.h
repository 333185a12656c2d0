// Files that the build compiles into the command; see embed_file in analysis/CMakeLists.txt.
#pragma once

#include <string_view>

namespace heapledger::analysis {

std::string_view builtin_scopes_text();

}  // namespace heapledger::analysis
