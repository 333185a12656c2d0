// Everything that depends on the processor. One folder for each architecture defines it.
#pragma once

#if defined(__x86_64__)
#include "interposer/platform/x86_64/arch.h"  // IWYU pragma: export
#elif defined(__aarch64__)
#include "interposer/platform/aarch64/arch.h"  // IWYU pragma: export
#else
#error "heapledger does not support this architecture"
#endif
