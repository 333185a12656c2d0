#include "collector/ledger/chunk_reader.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>

#include "collector/ledger/chunk_writer.h"
#include "collector/wire/codec.h"

namespace heapledger::ledger {
namespace {

template <class T>
T load(Bytes bytes) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  return value;
}

absl::Status check_header(const wire::ChunkHeader& header) {
  if (std::max(header.stored_bytes, header.plain_bytes) > wire::kMaxChunkBytes) {
    return absl::DataLossError(
        absl::StrCat("a chunk is larger than the limit of ", wire::kMaxChunkBytes, " bytes"));
  }
  if (header.codec == wire::Codec::kZstd) return absl::OkStatus();
  if (header.codec != wire::Codec::kNone)
    return absl::DataLossError("a chunk has an unknown codec");
  if (header.stored_bytes != header.plain_bytes) {
    return absl::DataLossError("a chunk's two lengths disagree");
  }
  return absl::OkStatus();
}

}  // namespace

bool take_record(Bytes& payload, Record& record) {
  uint32_t type = 0;
  uint32_t length = 0;
  if (!wire::decode(payload, type) || !wire::decode(payload, length) || length > payload.size()) {
    return false;
  }
  record = {static_cast<wire::RecordType>(type), payload.first(length)};
  payload = payload.subspan(length);
  return true;
}

void ChunkReader::feed(Bytes bytes) {
  buffer_.erase(buffer_.begin(), buffer_.begin() + static_cast<ptrdiff_t>(read_));
  buffer_offset_ += std::exchange(read_, 0);
  // A burst at a process's start must not cost its buffer for the rest of the connection.
  constexpr size_t kIdleBytes = 16 << 10;
  if (buffer_.empty() && bytes.size() < kIdleBytes && buffer_.capacity() > 2 * kIdleBytes) {
    buffer_.shrink_to_fit();
  }
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
}

absl::StatusOr<std::optional<Chunk>> ChunkReader::next() {
  if (!has_preamble_) {
    if (absl::Status status = read_preamble(); !status.ok()) return status;
    if (!has_preamble_) return std::nullopt;
  }
  return older_ ? next_migrated() : next_as_written();
}

absl::StatusOr<std::optional<Chunk>> ChunkReader::next_migrated() {
  OlderStream& older = *older_;
  older.returned = std::vector<uint8_t>();
  while (older.chunks.empty()) {
    if (!older.fault.ok()) return older.fault;
    absl::StatusOr<std::optional<Chunk>> next = next_as_written();
    if (!next.ok()) return next;
    const std::optional<Chunk>& chunk = *next;
    if (!chunk) return next;
    older.was_compressed = chunk->was_compressed;
    ChunkWriter writer(wire::Codec::kNone,
                       [&](Bytes bytes) { older.chunks.emplace_back(bytes.begin(), bytes.end()); });
    older.fault = older.migration.translate(chunk->stream, chunk->payload, writer);
    // Whoever gets the chunks also judges those that say nothing.
    if (older.chunks.empty() && older.fault.ok()) {
      older.chunks.push_back(make_chunk(chunk->stream, {}, wire::Codec::kNone));
    }
  }
  older.returned = std::move(older.chunks.front());
  older.chunks.pop_front();
  const Bytes stored = older.returned;
  return Chunk{load<wire::ChunkHeader>(stored).stream, stored.subspan(sizeof(wire::ChunkHeader)),
               stored, older.was_compressed};
}

absl::StatusOr<std::optional<Chunk>> ChunkReader::next_as_written() {
  chunk_offset_ = buffer_offset_ + read_;
  const Bytes bytes = unread();
  if (bytes.size() < sizeof(wire::ChunkHeader)) return std::nullopt;
  const auto header = load<wire::ChunkHeader>(bytes);
  if (absl::Status status = check_header(header); !status.ok()) return status;
  if (bytes.size() < sizeof header + header.stored_bytes) return std::nullopt;

  const Bytes stored = bytes.subspan(sizeof header, header.stored_bytes);
  if (wire::chunk_checksum(header, stored) != header.checksum) {
    return absl::DataLossError("a chunk does not match its checksum");
  }
  const absl::StatusOr<Bytes> payload = decompress(header, stored);
  if (!payload.ok()) return payload.status();
  read_ += sizeof header + stored.size();
  return Chunk{header.stream, *payload, bytes.first(sizeof header + stored.size()),
               header.codec != wire::Codec::kNone};
}

bool ChunkReader::last_header_is_wrong() const {
  if (!has_preamble_ || unread().size() <= sizeof(wire::ChunkHeader)) return false;
  const Bytes stored = unread().subspan(sizeof(wire::ChunkHeader));
  return load<wire::ChunkHeader>(unread()).codec == wire::Codec::kZstd &&
         ZSTD_isError(ZSTD_findFrameCompressedSize(stored.data(), stored.size())) == 0;
}

bool ChunkReader::bad_chunk_ends_in_zeros() const {
  constexpr size_t kLeastZeros = 8;  // A few may be the chunk's own.
  const Bytes bytes = unread();
  if (!has_preamble_ || bytes.size() < sizeof(wire::ChunkHeader) || (older_ && !older_->fault.ok()))
    return false;
  const auto header = load<wire::ChunkHeader>(bytes);
  const size_t length = sizeof header + (check_header(header).ok() ? header.stored_bytes : 0);
  const auto last = std::find_if(bytes.rbegin(), bytes.rend(), std::identity());
  const auto zeros = static_cast<size_t>(last - bytes.rbegin());
  return zeros >= kLeastZeros && bytes.size() - zeros < length;
}

absl::Status ChunkReader::read_preamble() {
  const Bytes bytes = unread();
  const Bytes magic = bytes.first(std::min(bytes.size(), wire::kMagic.size()));
  if (!std::equal(magic.begin(), magic.end(), wire::kMagic.begin())) {
    return absl::InvalidArgumentError("not a heapledger ledger");
  }
  if (bytes.size() < sizeof(wire::Preamble)) return absl::OkStatus();
  const uint32_t version = load<wire::Preamble>(bytes).version;
  if (version == 0) return absl::DataLossError("the format version is 0");
  if (version > wire::kFormatVersion) {
    return absl::UnimplementedError(absl::StrCat("written by a newer heapledger in format version ",
                                                 version, "; this one reads up to version ",
                                                 wire::kFormatVersion));
  }
  if (version < wire::kFormatVersion) older_ = std::make_unique<OlderStream>();
  read_ = sizeof(wire::Preamble);
  has_preamble_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Bytes> ChunkReader::decompress(const wire::ChunkHeader& header, Bytes stored) {
  if (header.codec == wire::Codec::kNone) return stored;
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) return absl::ResourceExhaustedError("out of memory");
  plain_.resize(header.plain_bytes);
  if (ZSTD_decompressDCtx(context.get(), plain_.data(), plain_.size(), stored.data(),
                          stored.size()) != plain_.size()) {
    return absl::DataLossError("a chunk cannot be decompressed");
  }
  return Bytes(plain_);
}

}  // namespace heapledger::ledger
