// The process to attach to as /proc shows it, and why it may be out of reach. Nothing here touches
// it.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collector/os/descriptor.h"

namespace heapledger::attach {

// The text of /proc/PID/status, or of a thread's.
class ProcessStatus {
 public:
  explicit ProcessStatus(const std::string& folder);

  explicit operator bool() const { return !text_.empty(); }
  // Empty if there is no such line.
  [[nodiscard]] std::string_view text(std::string_view label) const;
  // The first on that line, or 0.
  [[nodiscard]] uint64_t number(std::string_view label, unsigned base = 10) const;

 private:
  std::string text_;
};

class Target {
 public:
  // An error names the cause and the remedy.
  static absl::StatusOr<Target> open(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // In /proc. `entry` starts with a slash.
  [[nodiscard]] std::string path(std::string_view entry) const;
  [[nodiscard]] std::string path_of_thread(pid_t thread, std::string_view entry = "") const;
  [[nodiscard]] const std::string& name() const { return name_; }
  // Can be read once it has ended.
  [[nodiscard]] int handle() const { return handle_.get(); }

  [[nodiscard]] bool has_ended(std::chrono::milliseconds patience = {}) const;

  // Without ours and the kernel's.
  [[nodiscard]] std::vector<pid_t> threads() const;
  [[nodiscard]] std::vector<pid_t> children() const;

  // "cannot attach to NAME (pid 7): WHY"
  [[nodiscard]] absl::Status refusal(const std::string& why) const;
  // For a ptrace request that has just failed.
  [[nodiscard]] absl::Status ptrace_refusal() const;

  // Writing also works where the process itself may not.
  [[nodiscard]] bool read(uint64_t address, std::span<uint8_t> bytes) const;
  [[nodiscard]] bool write(uint64_t address, std::span<const uint8_t> bytes) const;
  template <class T>
  [[nodiscard]] T value_at(uint64_t address) const {
    T value{};
    return read(address, {reinterpret_cast<uint8_t*>(&value), sizeof value}) ? value : T{};
  }

  // A copy of one of its descriptors.
  [[nodiscard]] absl::StatusOr<os::Descriptor> copy_descriptor(int number) const;

 private:
  Target() = default;
  [[nodiscard]] std::string why_not_permitted() const;
  [[nodiscard]] std::string why_not_loadable() const;
  [[nodiscard]] std::string why_not_ready() const;

  pid_t pid_ = 0;
  std::string name_;
  os::Descriptor handle_;
  os::Descriptor memory_;
};

}  // namespace heapledger::attach
