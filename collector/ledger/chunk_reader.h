// Splits a stream, from a socket or a file, into checked chunks and those into records.
// Whatever the stream's version, they come out in the current one.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collector/ledger/migration.h"
#include "collector/wire/format.h"
#include "collector/wire/records.h"

namespace heapledger::ledger {

using Bytes = std::span<const uint8_t>;

struct Chunk {
  uint64_t stream = 0;
  Bytes payload;  // Decompressed.
  Bytes stored;   // The header and payload as they can be appended to a file.
  bool was_compressed = false;
};

struct Record {
  wire::RecordType type{};
  Bytes body;
};

// Takes a record from the front of `payload`. False if it is malformed.
bool take_record(Bytes& payload, Record& record);

class ChunkReader {
 public:
  // Ends the life of the chunks returned so far.
  void feed(Bytes bytes);

  // The next whole chunk, valid until the next call, or nothing if more bytes are needed. An error
  // is final.
  absl::StatusOr<std::optional<Chunk>> next();

  // Where the chunk that next() last looked at starts.
  [[nodiscard]] uint64_t chunk_offset() const { return chunk_offset_; }
  // The bytes fed and not yet returned.
  [[nodiscard]] Bytes unread() const { return Bytes(buffer_).subspan(read_); }
  [[nodiscard]] size_t footprint() const { return buffer_.capacity() + plain_.capacity(); }
  // At the end of the input: whether the unread chunk is all there, though its header asks for
  // more.
  [[nodiscard]] bool last_header_is_wrong() const;
  // After an error: whether zeros begin within the bad chunk, and go on for all that was fed.
  [[nodiscard]] bool bad_chunk_ends_in_zeros() const;

 private:
  absl::StatusOr<std::optional<Chunk>> next_as_written();
  absl::StatusOr<std::optional<Chunk>> next_migrated();
  absl::Status read_preamble();
  absl::StatusOr<Bytes> decompress(const wire::ChunkHeader& header, Bytes stored);

  std::vector<uint8_t> buffer_;
  size_t read_ = 0;
  uint64_t buffer_offset_ = 0;
  uint64_t chunk_offset_ = 0;
  bool has_preamble_ = false;
  std::vector<uint8_t> plain_;

  struct OlderStream {
    Migration migration;
    std::deque<std::vector<uint8_t>> chunks;  // What the last chunk became, less those returned.
    absl::Status fault;                       // Comes after them.
    bool was_compressed = false;
    std::vector<uint8_t> returned;
  };
  std::unique_ptr<OlderStream> older_;
};

}  // namespace heapledger::ledger
