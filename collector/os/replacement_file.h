#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>

#include "collector/os/descriptor.h"

namespace heapledger::os {

// A private file that takes the place of a path in one step, or vanishes if it never does.
//
// What cannot be replaced (a device, a pipe, a mounted file, a file in a read-only folder) is
// written in place, and still left alone until the first append.
class ReplacementFile {
 public:
  // Fails if `path` could not be written.
  static absl::StatusOr<ReplacementFile> begin(const std::string& path);

  ReplacementFile(ReplacementFile&& other) noexcept = default;
  ReplacementFile& operator=(ReplacementFile&& other) noexcept;
  ~ReplacementFile() { discard(); }

  absl::Status append(std::span<const uint8_t> bytes);
  // Puts the file at its path. Appending may go on afterwards.
  absl::Status publish();

  // Until this goes, is_locked_by_writer says so. It keeps nobody out.
  void lock() const;

  [[nodiscard]] bool is_in_place() const { return temporary_path_.empty(); }
  // Whether what was appended can never be taken back, as with a pipe.
  [[nodiscard]] bool is_stream() const { return is_stream_; }

 private:
  ReplacementFile() = default;
  void discard();
  [[nodiscard]] absl::Status error() const { return system_error("cannot write " + path_); }

  Descriptor file_;
  std::string path_;
  std::string temporary_path_;  // Empty once published, and when writing in place.
  bool holds_old_content_ = false;
  bool is_stream_ = false;
};

bool is_locked_by_writer(int fd);

}  // namespace heapledger::os
