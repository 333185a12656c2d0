#pragma once

#include <string>

#include "analysis/binary/binary.h"
#include "analysis/doctor/check.h"

namespace heapledger::doctor {

// Reads the program and the libraries that it needs, without running it.
Checks check_program(const std::string& path, const analysis::SearchPath& search);

}  // namespace heapledger::doctor
