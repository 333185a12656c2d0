#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace heapledger::analysis {

// Buffered writing to a descriptor that the caller owns. After an error the rest is dropped.
class Output {
 public:
  explicit Output(int fd) : fd_(fd) {}
  // Keeps everything in text().
  Output() = default;

  Output& operator<<(std::string_view text) {
    buffer_.append(text);
    if (buffer_.size() >= kBufferBytes && fd_ >= 0) flush();
    return *this;
  }
  Output& operator<<(uint64_t number);

  [[nodiscard]] const std::string& text() const { return buffer_; }

  // Writes what is left. A reader that went away, as `head` does, is no error.
  absl::Status finish(const std::string& name);

 private:
  static constexpr size_t kBufferBytes = size_t{1} << 16;

  void flush();

  int fd_ = -1;
  int error_ = 0;
  std::string buffer_;
};

// Whether a person watches `fd` on a terminal that understands escape sequences.
bool is_terminal(int fd);

// Unless NO_COLOR says otherwise.
bool wants_colour();

}  // namespace heapledger::analysis
