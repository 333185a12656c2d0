#include "collector/session/journal.h"

#include <unistd.h>

namespace heapledger::session {

Journal::Journal(std::string path, os::ReplacementFile file, uint64_t slack_bytes)
    : path_(std::move(path)), file_(std::move(file)), slack_bytes_(slack_bytes) {
  ledger::ChunkWriter(wire::Codec::kNone, [this](ledger::Bytes bytes) {
    append(bytes);
  }).write_preamble();
  if (status_.ok()) status_ = file_->publish();
}

void Journal::append(ledger::Bytes chunk) {
  bytes_ += chunk.size();
  if (!status_.ok()) return;
  status_ = file_->append(chunk);
  file_bytes_ += chunk.size();
}

void Journal::rewrite(const std::function<void(ledger::ChunkWriter&)>& encode) {
  bytes_ = 0;
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(path_);
  // A journal that works goes on as it is.
  const auto fail = [this](const absl::Status& why) {
    if (!file_ || !status_.ok()) status_ = why;
  };
  if (!file.ok()) return fail(file.status());
  if (is_locked_) file->lock();
  absl::Status status;
  rewritten_bytes_ = 0;
  ledger::ChunkWriter writer(wire::Codec::kZstd, [&](ledger::Bytes bytes) {
    rewritten_bytes_ += bytes.size();
    if (status.ok()) status = file->append(bytes);
  });
  writer.write_preamble();
  encode(writer);
  if (status.ok()) status = file->publish();
  if (!status.ok() && !file->is_in_place()) return fail(status);
  file_ = *std::move(file);
  file_bytes_ = rewritten_bytes_;
  status_ = status;
}

void Journal::remove(absl::Status why) {
  unlink(path_.c_str());
  file_.reset();
  file_bytes_ = 0;
  status_ = std::move(why);
}

}  // namespace heapledger::session
