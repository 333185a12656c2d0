// Builds a ledger from the bytes of a file, in pieces of any size.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/ledger/chunk_reader.h"
#include "collector/ledger/ledger.h"
#include "collector/ledger/process_decoder.h"

namespace heapledger::ledger {

class LedgerDecoder {
 public:
  // An error names the cause and the place, and is final.
  absl::Status feed(Bytes bytes);
  // A ledger that was cut, or whose end a crash has left as zeros, holds its whole chunks and a
  // warning. One that a collector is still writing has running processes instead.
  absl::StatusOr<Ledger> finish(bool is_being_written = false) &&;

 private:
  enum class Sealing : uint8_t { kNone, kOpened, kClosed };

  absl::Status apply(const Chunk& chunk);
  absl::Status apply_stored_records(Bytes payload);
  bool take_seal(Bytes& body);
  bool take_attachment_piece(Bytes& body);
  [[nodiscard]] absl::Status located(const absl::Status& status) const;
  void warn_if_unfinished();

  ChunkReader reader_;
  std::deque<ProcessDecoder> processes_;
  std::unordered_map<uint64_t, ProcessDecoder*> process_of_stream_;
  Ledger ledger_;
  std::string attachment_bytes_;
  absl::Status zeroed_tail_;  // The error, should anything but zeros follow.
  Sealing sealing_ = Sealing::kNone;
};

// Puts processes in the order in which they started.
void sort_by_start(std::vector<Process>& processes);

}  // namespace heapledger::ledger
