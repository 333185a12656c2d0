#pragma once

#include <string>

#include "analysis/binary/binary.h"

namespace heapledger::cli {

// heapledger doctor. `program` may be empty. Returns the exit status.
int run_doctor(const std::string& program, const analysis::SearchPath& search);

}  // namespace heapledger::cli
