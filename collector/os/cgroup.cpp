#include "collector/os/cgroup.h"

#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "collector/wire/option_values.h"

namespace heapledger::os {
namespace {

constexpr size_t kLongestKernelFile = 16 << 10;

std::optional<uint64_t> whole_number(std::string_view text) {
  uint64_t number = 0;
  return wire::parse_number(wire::bare(text), 10, number) ? std::optional(number) : std::nullopt;
}

// In lines of "NAME NUMBER".
std::optional<uint64_t> figure_called(std::string_view name, std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = wire::take_until(lines, '\n');
    if (wire::take_until(line, ' ') == name) return whole_number(line);
  }
  return std::nullopt;
}

std::optional<std::string_view> path_for(std::string_view controller, std::string_view membership) {
  while (!membership.empty()) {
    std::string_view line = wire::take_until(membership, '\n');
    wire::take_until(line, ':');
    if (wire::take_until(line, ':') == controller) return line;
  }
  return std::nullopt;
}

}  // namespace

Cgroup::Cgroup(std::string_view membership) {
  find(membership, "/sys/fs/cgroup", membership == cgroup_membership("self"));
}

Cgroup::Cgroup(std::string_view membership, Descriptor mount) : foreign_mount_(std::move(mount)) {
  find(membership, "/proc/self/fd/" + std::to_string(foreign_mount_.get()), true);
}

void Cgroup::find(std::string_view membership, const std::string& mount, bool is_members_view) {
  is_version_1_ = path_for("memory", membership).has_value();
  const std::string_view path = path_for(is_version_1_ ? "memory" : "", membership).value_or("");
  if (!path.starts_with('/') || path.find("/..") != std::string_view::npos) return;
  top_ = is_version_1_ ? mount + "/memory" : mount;
  folder_ = top_ + std::string(path == "/" ? "" : path);
  // A container without a cgroup namespace has its own cgroup mounted at the top.
  if (access(folder_.c_str(), F_OK) != 0) folder_ = is_members_view ? top_ : "";
}

std::string Cgroup::read(const std::string& path) const {
  constexpr auto kVersion1 = 0x27e0eb;
  constexpr auto kVersion2 = 0x63677270;
  if (!foreign_mount_) return read_start(path, kLongestKernelFile);
  const Descriptor file = open_regular_file(path);
  struct statfs system {};
  const bool is_kernels = fstatfs(file.get(), &system) == 0 &&
                          (system.f_type == kVersion1 || system.f_type == kVersion2);
  return is_kernels ? read_start(file, kLongestKernelFile) : "";
}

std::optional<Cgroup::Limit> Cgroup::tightest_limit() const {
  constexpr uint64_t kNoLimit = uint64_t{1} << 62;  // Version 1 has a number for it.
  std::optional<Limit> tightest;
  for (std::string level = folder_; !level.empty();
       level.resize(level == top_ ? 0 : level.rfind('/'))) {
    const uint64_t bytes =
        whole_number(read(level + (is_version_1_ ? "/memory.limit_in_bytes" : "/memory.max")))
            .value_or(kNoLimit);
    if (bytes >= kNoLimit) continue;
    uint64_t used =
        whole_number(read(level + (is_version_1_ ? "/memory.usage_in_bytes" : "/memory.current")))
            .value_or(0);
    const std::string figures = read(level + "/memory.stat");
    for (const std::string name : {"active_file", "inactive_file"})
      used -= std::min(used,
                       figure_called(is_version_1_ ? "total_" + name : name, figures).value_or(0));
    used = std::min(used, bytes);
    if (!tightest || bytes - used < tightest->bytes - tightest->used_bytes)
      tightest = {bytes, used};
  }
  return tightest;
}

std::optional<uint64_t> Cgroup::kills() const {
  if (folder_.empty()) return std::nullopt;
  return figure_called("oom_kill",
                       read(folder_ + (is_version_1_ ? "/memory.oom_control" : "/memory.events")));
}

std::optional<uint64_t> memory_kills() {
  return figure_called("oom_kill", read_start("/proc/vmstat", kLongestKernelFile));
}

uint64_t available_memory_bytes() {
  const std::string figures = read_start("/proc/meminfo", kLongestKernelFile);
  for (std::string_view lines = figures; !lines.empty();) {
    std::string_view line = wire::take_until(lines, '\n');
    if (wire::take_until(line, ':') == "MemAvailable")
      return whole_number(wire::take_until(line, 'k')).value_or(0) << 10;
  }
  return 0;
}

std::string cgroup_membership(const std::string& pid) {
  return read_start("/proc/" + pid + "/cgroup", kLongestKernelFile / 4);
}

}  // namespace heapledger::os
