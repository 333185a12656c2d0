#include "collector/server/journal.h"

namespace heapledger::server {

Journal::Journal(std::string path, os::ReplacementFile file, uint64_t slack_bytes)
    : path_(std::move(path)), file_(std::move(file)), slack_bytes_(slack_bytes) {
  ledger::ChunkWriter(wire::Codec::kNone, [this](ledger::Bytes bytes) {
    append(bytes);
  }).write_preamble();
  if (status_.ok()) status_ = file_.publish();
}

void Journal::append(ledger::Bytes chunk) {
  bytes_ += chunk.size();
  if (status_.ok()) status_ = file_.append(chunk);
}

void Journal::rewrite(const std::function<void(ledger::ChunkWriter&)>& encode) {
  bytes_ = 0;
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(path_);
  if (!file.ok()) return;
  absl::Status status;
  rewritten_bytes_ = 0;
  ledger::ChunkWriter writer(wire::Codec::kZstd, [&](ledger::Bytes bytes) {
    rewritten_bytes_ += bytes.size();
    if (status.ok()) status = file->append(bytes);
  });
  writer.write_preamble();
  encode(writer);
  if (status.ok()) status = file->publish();
  if (status.ok() || file->is_in_place()) {
    file_ = *std::move(file);
    status_ = status;
  }
}

}  // namespace heapledger::server
