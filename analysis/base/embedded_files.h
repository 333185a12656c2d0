// Files that the build compiles into the command; see embed_file in analysis/CMakeLists.txt.
#pragma once

#include <string_view>

namespace heapledger::analysis {

std::string_view builtin_scopes_text();

std::string_view page_template_text();
std::string_view page_style_text();
std::string_view page_script_text();
std::string_view d3_script_text();
std::string_view d3_licence_text();

}  // namespace heapledger::analysis
