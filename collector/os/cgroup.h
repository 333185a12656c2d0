// The memory controller of a process's cgroup, in version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "collector/os/descriptor.h"

namespace heapledger::os {

class Cgroup {
 public:
  struct Limit {
    uint64_t bytes = 0;
    uint64_t used_bytes = 0;  // Without cached files, which the kernel drops before it kills.
  };

  Cgroup() = default;
  // `membership` is what /proc/PID/cgroup says to this process.
  explicit Cgroup(std::string_view membership);
  // As another process sees both that file and /sys/fs/cgroup. Neither is trusted.
  Cgroup(std::string_view membership, Descriptor mount);

  explicit operator bool() const { return !folder_.empty(); }

  // Of this cgroup or an ancestor: the one that leaves the least room.
  [[nodiscard]] std::optional<Limit> tightest_limit() const;
  // How many of its processes the kernel has killed for memory. Nothing once it is removed.
  [[nodiscard]] std::optional<uint64_t> kills() const;

 private:
  void find(std::string_view membership, const std::string& mount, bool is_members_view);
  [[nodiscard]] std::string read(const std::string& path) const;

  Descriptor foreign_mount_;
  std::string top_;
  std::string folder_;
  bool is_version_1_ = false;
};

// Of the whole host.
std::optional<uint64_t> memory_kills();
uint64_t available_memory_bytes();

// The text of /proc/PID/cgroup; `pid` may be "self".
std::string cgroup_membership(const std::string& pid);

}  // namespace heapledger::os
