#include "collector/daemon/ledger_folder.h"

#include <absl/strings/str_cat.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "collector/daemon/log.h"
#include "collector/ledger/ledger_name.h"

namespace heapledger::daemon {
namespace {

bool is_ledger_name(const std::string& name) {
  static const std::string pattern = [] {
    std::string text = "*.[0-9]*.";
    for (int digit = 0; digit < 16; ++digit) text += "[0-9a-f]";
    return text;
  }();
  return fnmatch((pattern + ".ledger").c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".from-*.ledger").c_str(), name.c_str(), 0) == 0;
}

// What a killed collector was writing.
void delete_if_abandoned(const std::filesystem::path& path) {
  constexpr time_t kHour = 3600;
  struct stat file {};
  if (fnmatch(".heapledger-??????", path.filename().c_str(), 0) == 0 &&
      lstat(path.c_str(), &file) == 0 && file.st_mtime < time(nullptr) - kHour) {
    unlink(path.c_str());
  }
}

}  // namespace

absl::Status LedgerFolder::prepare() const {
  for (size_t end = 0; end != std::string::npos;) {
    end = path_.find('/', end + 1);
    const std::string part = path_.substr(0, end);
    if (access(part.c_str(), F_OK) != 0 && mkdir(part.c_str(), 0700) != 0 && errno != EEXIST) {
      return os::system_error("cannot create " + part);
    }
  }
  if (access((path_ + "/.").c_str(), W_OK) != 0) return os::system_error("cannot write " + path_);
  return absl::OkStatus();
}

std::string LedgerFolder::path_for(const ledger::Process& process,
                                   const server::Client& client) const {
  return absl::StrCat(path_, "/",
                      ledger::program_label(process.command.empty() ? "" : process.command.front()),
                      ".", process.pid, ".", absl::Hex(process.stream, absl::kZeroPad16),
                      client.is_own_user() ? "" : ".from-" + client.owner(), ".ledger");
}

void LedgerFolder::hold(const std::string& path) {
  const std::lock_guard lock(mutex_);
  ++files_[path].holders;
}

void LedgerFolder::release(const std::string& path) {
  const std::lock_guard lock(mutex_);
  --files_[path].holders;
  refresh(path);
}

void LedgerFolder::set_size(const std::string& path, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes_ += bytes - std::exchange(files_[path].bytes, bytes);
}

absl::Status LedgerFolder::publish(const std::string& path, os::ReplacementFile& file) {
  const std::lock_guard lock(mutex_);
  return files_[path].holders > 1 ? absl::OkStatus() : file.publish();
}

uint64_t LedgerFolder::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void LedgerFolder::refresh(const std::string& path) {
  File& known = files_[path];
  if (known.holders != 0) return;
  bytes_ -= known.bytes;
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
    files_.erase(path);
    return;
  }
  known.bytes = file.st_size;
  known.modified = Time(std::chrono::seconds(file.st_mtim.tv_sec) +
                        std::chrono::nanoseconds(file.st_mtim.tv_nsec));
  bytes_ += known.bytes;
  oldest_ = std::min(oldest_, known.modified);
}

// Others may have moved or deleted files since the last time.
void LedgerFolder::rescan() {
  namespace fs = std::filesystem;
  std::set<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (is_ledger_name(name)) paths.insert(absl::StrCat(path_, "/", name));
    delete_if_abandoned(entry->path());
  }
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [path, file] : files_) paths.insert(path);
  }
  for (const std::string& path : paths) {
    const std::lock_guard lock(mutex_);
    refresh(path);
  }
}

void LedgerFolder::tidy() {
  const auto now = std::chrono::steady_clock::now();
  if (now >= next_scan_) {
    next_scan_ = now + std::chrono::minutes(5);
    rescan();
  }
  delete_surplus();
}

void LedgerFolder::delete_surplus() {
  const Time expiry = std::chrono::system_clock::now() - retention_.max_age;
  std::unique_lock lock(mutex_);
  if (bytes_ <= retention_.max_bytes && oldest_ >= expiry) return;
  std::vector<std::pair<Time, std::string>> candidates;
  for (const auto& [path, file] : files_) {
    if (file.holders == 0) candidates.emplace_back(file.modified, path);
  }
  // A little more than needed, so that the next ledger does not bring us here again.
  const uint64_t target =
      retention_.max_bytes - (bytes_ > retention_.max_bytes ? retention_.max_bytes / 20 : 0);
  oldest_ = Time::max();
  lock.unlock();
  std::ranges::sort(candidates);

  size_t deleted = 0;
  for (const auto& [modified, path] : candidates) {
    const std::lock_guard each_lock(mutex_);
    if (bytes_ <= target && modified >= expiry) {
      oldest_ = std::min(oldest_, modified);
      break;
    }
    const auto file = files_.find(path);
    if (file == files_.end() || file->second.holders != 0) continue;
    deleted += unlink(path.c_str()) == 0 ? 1 : 0;
    bytes_ -= file->second.bytes;
    files_.erase(file);
  }
  if (deleted != 0) {
    log(LogLevel::kInfo,
        absl::StrCat("deleted the oldest ledgers for --max-disk or --max-age: ", deleted));
  }
}

}  // namespace heapledger::daemon
