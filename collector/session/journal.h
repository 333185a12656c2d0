#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "collector/ledger/chunk_reader.h"
#include "collector/ledger/chunk_writer.h"
#include "collector/os/replacement_file.h"

namespace heapledger::session {

// A ledger on disk while it is being recorded: the chunks as they arrive, so that killing the
// collector loses next to nothing.
class Journal {
 public:
  static constexpr uint64_t kDefaultSlackBytes = 16 << 20;

  // Publishes `file`, which is empty so far and belongs at `path`.
  Journal(std::string path, os::ReplacementFile file, uint64_t slack_bytes = kDefaultSlackBytes);
  // For one process, for as long as it is connected, which a lock on the file tells readers. Leaves
  // `path` alone until the first rewrite.
  Journal(std::string path, uint64_t slack_bytes)
      : path_(std::move(path)), slack_bytes_(slack_bytes), is_locked_(true) {}

  [[nodiscard]] bool has_started() const { return file_ || !status_.ok(); }
  [[nodiscard]] uint64_t file_bytes() const { return file_bytes_; }

  void append(ledger::Bytes chunk);

  // Whether the chunks since the last rewrite outweigh it, by more than the slack. A rewrite takes
  // time in proportion to the tables, and saves little while the chunks are what fills them.
  [[nodiscard]] bool wants_rewrite(size_t table_bytes) const {
    return bytes_ > std::max<uint64_t>(4 * rewritten_bytes_, table_bytes / 2) + slack_bytes_;
  }
  // Replaces the file with the compact form of everything so far, which `encode` writes.
  void rewrite(const std::function<void(ledger::ChunkWriter&)>& encode);

  // Deletes the file, and makes `why` the status.
  void remove(absl::Status why);

  // After an error the file is left as it is until a rewrite succeeds.
  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  std::string path_;
  std::optional<os::ReplacementFile> file_;
  uint64_t slack_bytes_;
  bool is_locked_ = false;
  uint64_t file_bytes_ = 0;
  uint64_t bytes_ = 0;
  uint64_t rewritten_bytes_ = 0;
  absl::Status status_;
};

}  // namespace heapledger::session
