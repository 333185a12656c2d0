#pragma once

#include <cstdint>
#include <string_view>

#include "collector/os/descriptor.h"

namespace heapledger::analysis {

enum class BuildPart : uint8_t { kCode, kDebug };

bool is_debuginfod_configured();

// Asks the servers in DEBUGINFOD_URLS. Nothing if that is unset or libdebuginfod is not installed.
os::Descriptor fetch_from_debuginfod(std::string_view build_id, BuildPart part);

}  // namespace heapledger::analysis
