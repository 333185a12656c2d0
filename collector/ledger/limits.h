// The most that the decoder accepts of one process. docs/ledger-format.md lists the same figures.
#pragma once

#include <cstddef>

namespace heapledger::ledger {

inline constexpr size_t kMaxModules = size_t{1} << 16;
inline constexpr size_t kMaxNames = size_t{1} << 20;
inline constexpr size_t kMaxLocations = size_t{1} << 24;
inline constexpr size_t kMaxNodes = size_t{1} << 28;
inline constexpr size_t kMaxSites = size_t{1} << 25;
inline constexpr size_t kMaxFindings = size_t{1} << 18;
inline constexpr size_t kMaxVictims = size_t{1} << 10;       // Of one finding; more are dropped.
inline constexpr size_t kMaxNotes = size_t{1} << 10;         // More are dropped.
inline constexpr size_t kMaxSpawns = size_t{1} << 10;        // More are dropped.
inline constexpr size_t kMaxModeChanges = size_t{1} << 10;   // The middle ones are dropped.
inline constexpr size_t kMaxTextBytes = size_t{1} << 14;     // Any string but the command line.
inline constexpr size_t kMaxUnknownBytes = size_t{1} << 24;  // More records are dropped.
inline constexpr size_t kMaxAttachmentBytes = size_t{1} << 32;

}  // namespace heapledger::ledger
