// Where the process runs, for telling services apart. The analysis makes names of it.
#pragma once

#include "collector/wire/records.h"

namespace heapledger::origin {

// Only what the user has said.
wire::Origin as_named();

// Opens files, so only at start-up.
wire::Origin find();

}  // namespace heapledger::origin
