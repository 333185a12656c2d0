// Ledgers on disk.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "collector/ledger/chunk_writer.h"
#include "collector/ledger/ledger.h"
#include "collector/os/replacement_file.h"

namespace heapledger::ledger {

// Reads a finished ledger, one that is still being written, or a bare preload's stream. One that is
// cut short gives a warning and perhaps no process at all. Errors start with the path.
absl::StatusOr<Ledger> read_ledger(const std::string& path);

// Writes the compact form, readable by its owner only. An old file stays until the new one is
// whole.
absl::Status write_ledger(const Ledger& ledger, const std::string& path);
// The same, but leaves it to the caller to publish the file.
absl::Status append_ledger(const Ledger& ledger, os::ReplacementFile& file);

// The bytes that write_ledger stores.
void encode_ledger(const Ledger& ledger, ChunkWriter& writer);
std::string ledger_to_bytes(const Ledger& ledger);
absl::StatusOr<Ledger> ledger_from_bytes(std::string_view bytes);

}  // namespace heapledger::ledger
