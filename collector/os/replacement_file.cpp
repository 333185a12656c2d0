#include "collector/os/replacement_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace heapledger::os {
namespace {

// F_OFD_GETLK and F_OFD_SETLK, which older headers lack.
constexpr int kGetOwnLock = 36;
constexpr int kSetOwnLock = 37;

struct flock lock_on_whole_file() {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  return whole;
}

std::string folder_prefix(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool can_rename_over(const std::string& path, const struct statx& file) {
  struct stat folder {};
  constexpr uint64_t kIsMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  if ((file.stx_attributes & kIsMountRoot) != 0) return false;
  if (stat((folder_prefix(path) + ".").c_str(), &folder) != 0) return false;
  const uid_t user = geteuid();
  return (folder.st_mode & S_ISVTX) == 0 || user == 0 || user == file.stx_uid;
}

}  // namespace

absl::StatusOr<ReplacementFile> ReplacementFile::begin(const std::string& path) {
  ReplacementFile result;
  result.path_ = path;
  struct statx old {};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_TYPE | STATX_UID, &old) == 0) {
    result.file_.reset(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!result.file_) return result.error();
    result.is_stream_ = !S_ISREG(old.stx_mode);
    result.holds_old_content_ = !result.is_stream_;
    // A symbolic link stays, and its target is replaced.
    std::array<char, PATH_MAX> target{};
    if (result.is_stream_ || realpath(path.c_str(), target.data()) == nullptr) return result;
    result.path_ = target.data();
    if (!can_rename_over(result.path_, old)) return result;
  } else if (errno != ENOENT || path.empty() || path.back() == '/') {
    return result.error();
  }

  std::string temporary = folder_prefix(result.path_) + ".heapledger-XXXXXX";
  Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file) {
    result.file_ = std::move(file);
    result.temporary_path_ = std::move(temporary);
    result.holds_old_content_ = false;
  } else if (!result.file_ || errno == ENOSPC || errno == EDQUOT) {
    return result.error();
  }
  return result;
}

ReplacementFile& ReplacementFile::operator=(ReplacementFile&& other) noexcept {
  discard();
  file_ = std::move(other.file_);
  path_ = std::move(other.path_);
  temporary_path_ = std::move(other.temporary_path_);
  holds_old_content_ = other.holds_old_content_;
  is_stream_ = other.is_stream_;
  return *this;
}

absl::Status ReplacementFile::append(std::span<const uint8_t> bytes) {
  if (std::exchange(holds_old_content_, false) && ftruncate(file_.get(), 0) != 0) return error();
  return write_all(file_.get(), bytes) ? absl::OkStatus() : error();
}

absl::Status ReplacementFile::publish() {
  if (temporary_path_.empty()) return absl::OkStatus();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) return error();
  temporary_path_.clear();
  return absl::OkStatus();
}

void ReplacementFile::lock() const {
  const struct flock whole = lock_on_whole_file();
  fcntl(file_.get(), kSetOwnLock, &whole);
}

bool is_locked_by_writer(int fd) {
  struct flock whole = lock_on_whole_file();
  return fcntl(fd, kGetOwnLock, &whole) == 0 && whole.l_type == F_WRLCK;
}

void ReplacementFile::discard() {
  if (file_ && !temporary_path_.empty()) unlink(temporary_path_.c_str());
}

}  // namespace heapledger::os
