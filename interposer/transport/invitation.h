// What `heapledger attach` sends to start a recording (collector/wire/attach.h).
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "collector/wire/attach.h"
#include "collector/wire/options.h"
#include "interposer/platform/file.h"

namespace heapledger {

class Invitation {
 public:
  // Takes the socket over, and does not wait.
  explicit Invitation(int socket);

  // False if attach has gone before it sent one.
  explicit operator bool() const { return is_whole_; }

  [[nodiscard]] const wire::Invitation& content() const { return content_; }
  // Empty if it is not there.
  [[nodiscard]] std::string_view variable(std::string_view name) const;
  // The defaults, with that variable applied.
  [[nodiscard]] wire::Options option(std::string_view name) const;

  [[nodiscard]] const File& enclosed(wire::Enclosure which) const {
    return *files_[static_cast<size_t>(which)];
  }
  [[nodiscard]] const File& stream() const;

  void answer(const wire::Acceptance& acceptance) const;

 private:
  File socket_;
  std::array<std::optional<File>, static_cast<size_t>(wire::Enclosure::kCount)> files_;
  std::array<uint8_t, wire::kLongestInvitation> bytes_;
  wire::Invitation content_;
  bool is_whole_ = false;
};

}  // namespace heapledger
