#include "collector/os/other_process.h"

#include <absl/strings/str_cat.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "collector/os/timed_socket.h"
#include "collector/wire/option_values.h"

namespace heapledger::os {
namespace {

// struct pidfd_info, which older kernel headers lack.
struct ExitInfo {
  static constexpr uint64_t kHasExitCode = 8;
  uint64_t mask = kHasExitCode;
  std::array<uint32_t, 13> identities{};
  int32_t exit_code = 0;
};
static_assert(sizeof(ExitInfo) == 64);

uint64_t take_number(std::string_view& rest, char separator, unsigned base) {
  uint64_t value = 0;
  return wire::parse_number(wire::take_until(rest, separator), base, value) ? value : 0;
}

}  // namespace

OtherProcess::OtherProcess(pid_t pid)
    : pid_(pid), handle_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

std::optional<int> OtherProcess::wait_status(std::chrono::milliseconds patience) const {
  if (!handle_) return std::nullopt;
  const Deadline deadline = Clock::now() + patience;
  wait_for_events(handle_.get(), POLLIN, deadline);
  if (const std::optional<int> status = status_of_zombie()) return status;
  if (!is_reaped()) wait_for_events(handle_.get(), POLLHUP, deadline);
  return status_of_reaped();
}

bool OtherProcess::is_reaped() const {
  return syscall(SYS_pidfd_send_signal, handle_.get(), 0, nullptr, 0) != 0 && errno == ESRCH;
}

std::optional<int> OtherProcess::status_of_zombie() const {
  // The numbers are those of proc(5).
  constexpr int kFlagsField = 9;
  constexpr int kExitCodeField = 52;
  constexpr uint64_t kExiting = 4;
  const std::string text = read_start(absl::StrCat("/proc/", pid_, "/stat"), 4096);
  if (!text.ends_with('\n') || is_reaped()) return std::nullopt;
  std::string_view rest =
      std::string_view(text).substr(0, text.size() - 1).substr(text.rfind(')') + 1);
  std::array<uint64_t, kExitCodeField + 1> fields{};
  for (int field = 2; field <= kExitCodeField; ++field) fields[field] = take_number(rest, ' ', 10);
  // Those who may not trace it read 0.
  if ((fields[kFlagsField] & kExiting) == 0 || fields[kExitCodeField] == 0) return std::nullopt;
  return static_cast<int>(fields[kExitCodeField]);
}

std::optional<int> OtherProcess::status_of_reaped() const {
  ExitInfo info;
  if (ioctl(handle_.get(), _IOWR(0xff, 11, ExitInfo), &info) != 0 ||
      (info.mask & ExitInfo::kHasExitCode) == 0) {
    return std::nullopt;
  }
  return info.exit_code;
}

std::vector<MappedFile> mapped_code_files(pid_t pid) {
  constexpr size_t kMostBytes = 8 << 20;
  const std::string text = read_start(absl::StrCat("/proc/", pid, "/maps"), kMostBytes);
  std::vector<MappedFile> files;
  for (std::string_view lines = text; !lines.empty();) {
    std::string_view rest = wire::take_until(lines, '\n');
    wire::take_until(rest, ' ');
    if (wire::take_until(rest, ' ').find('x') == std::string_view::npos) continue;
    wire::take_until(rest, ' ');
    const uint64_t major_number = take_number(rest, ':', 16);
    const uint64_t minor_number = take_number(rest, ' ', 16);
    const uint64_t inode = take_number(rest, ' ', 10);
    const size_t path = rest.find('/');
    if (path == std::string_view::npos) continue;
    files.push_back({std::string(rest.substr(path)), makedev(major_number, minor_number), inode});
  }
  return files;
}

Descriptor open_mapped_file(pid_t pid, const MappedFile& file,
                            const std::function<bool(uint64_t)>& is_wanted_size) {
  // Overlays and subvolumes show another device in maps than in stat. An inode number alone can be
  // forged, so it is enough only for a file that anyone may read.
  const auto is_that_file = [&](const struct stat& found) {
    return found.st_ino == file.inode && is_wanted_size(found.st_size) &&
           (found.st_dev == file.device || (found.st_mode & S_IROTH) != 0);
  };
  const std::string folder = absl::StrCat("/proc/", pid);
  for (const std::string& path :
       {absl::StrCat(folder, "/root", file.path), file.path, folder + "/exe"}) {
    struct stat found {};
    if (stat(path.c_str(), &found) != 0 || !is_that_file(found)) continue;
    Descriptor opened = open_regular_file(path);
    if (opened && fstat(opened.get(), &found) == 0 && is_that_file(found)) return opened;
  }
  return {};
}

bool holds_socket(pid_t pid, uint64_t inode) {
  namespace fs = std::filesystem;
  const std::string wanted = absl::StrCat("socket:[", inode, "]");
  std::error_code error;
  for (fs::directory_iterator entry(absl::StrCat("/proc/", pid, "/fd"), error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    if (fs::read_symlink(entry->path(), error) == wanted) return true;
  }
  return false;
}

}  // namespace heapledger::os
