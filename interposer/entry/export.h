// Marks a function that the interposer exports. Everything else is hidden.
#pragma once

#define HEAPLEDGER_EXPORT extern "C" [[gnu::visibility("default")]]
