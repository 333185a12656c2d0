#pragma once

#include <absl/status/status.h>

#include <string>

#include "analysis/report/page.h"
#include "analysis/symbols/annotate.h"

namespace heapledger::analysis {

// Says which scope the file itself has, which libraries it embeds, and what the evidence is.
absl::Status write_survey(const std::string& path, const SymbolOptions& options, Page& page);

}  // namespace heapledger::analysis
