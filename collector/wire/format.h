// The byte layout that sockets and ledger files share. docs/ledger-format.md describes it.
//
//   stream  = Preamble Chunk*
//   Chunk   = ChunkHeader payload
//   payload = (type:varint length:varint item*)*
//
// Nothing in wire/ allocates or needs a library, so the interposer can use all of it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "collector/wire/crc32c.h"

namespace heapledger::wire {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic = {'H', 'E', 'A', 'P', 'L', 'D', 'G', 'R'};
inline constexpr uint32_t kFormatVersion = 2;

struct Preamble {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  // The process that writes a file without a collector, by which its next exec image knows the
  // file for its own. Readers ignore both.
  uint32_t writer_pid = 0;
  uint64_t writer_start_ticks = 0;
};
static_assert(sizeof(Preamble) == 24);

// The most that a chunk's payload holds, before and after compression.
inline constexpr uint32_t kMaxChunkBytes = 1U << 20;

enum class Codec : uint32_t { kNone = 0, kZstd = 1 };

// A chunk holds whole records of one process. Chunks of several processes may alternate in a file.
struct ChunkHeader {
  uint32_t checksum = 0;  // chunk_checksum()
  uint32_t stored_bytes = 0;
  uint64_t stream = 0;  // A random number that names the process.
  uint32_t plain_bytes = 0;
  Codec codec = Codec::kNone;
};
static_assert(sizeof(ChunkHeader) == 24);

// Covers the header after its checksum field, then the payload as stored.
inline uint32_t chunk_checksum(const ChunkHeader& header, std::span<const uint8_t> stored) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof header>>(header);
  return crc32c(stored, crc32c(std::span(bytes).subspan(sizeof header.checksum)));
}

// On a Unix socket a process may pass one descriptor with a message of one of these bytes. The byte
// is not part of the stream and may fall inside a chunk. The kernel ends a read after a message
// that carries a descriptor, so it is always the last byte of the read that delivers one.
enum class Passed : uint8_t {
  // A forked child that cannot reach the collector's address: one end of a new connection.
  kConnection = 'C',
  // A module's file, or a private copy with its modification time, in case the program deletes or
  // replaces it. It belongs to the modules with its build ID, or failing that its size and time.
  kBinary = 'B',
  // A file in memory with the stream's next bytes, from a process that ends and will not wait.
  kRest = 'R',
  // /sys/fs/cgroup as the process sees it, for a collector that may see another.
  kCgroups = 'G',
};

}  // namespace heapledger::wire
