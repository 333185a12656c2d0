#include "collector/daemon/ledger_folder.h"

#include <absl/strings/str_cat.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>
#include <tuple>
#include <vector>

#include "collector/daemon/log.h"
#include "collector/ledger/ledger_name.h"

namespace heapledger::daemon {
namespace {

bool has_name_ending(const std::string& name, const char* ending) {
  static const std::string pattern = [] {
    std::string text = "*.[0-9]*.";
    for (int digit = 0; digit < 16; ++digit) text += "[0-9a-f]";
    return text;
  }();
  return fnmatch((pattern + ending).c_str(), name.c_str(), 0) == 0;
}

bool is_ledger_name(const std::string& name) {
  return has_name_ending(name, ".ledger") || has_name_ending(name, ".from-*.ledger");
}

// Equal for the ledgers of one owner.
std::string owner_in(const std::string& path) {
  return has_name_ending(path, ".ledger") ? "" : path.substr(path.rfind(".from-"));
}

// Most ledgers of short programs are far smaller than the block that each takes.
uint64_t room_for(uint64_t bytes) {
  constexpr uint64_t kBlockBytes = 4096;
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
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

LedgerFolder::~LedgerFolder() {
  if (ledger::read_drop_list(path_).empty()) unlink(ledger::drop_list_path(path_).c_str());
}

absl::Status LedgerFolder::prepare() {
  for (size_t end = 0; end != std::string::npos;) {
    end = path_.find('/', end + 1);
    const std::string part = path_.substr(0, end);
    if (access(part.c_str(), F_OK) != 0 && mkdir(part.c_str(), 0700) != 0 && errno != EEXIST) {
      return os::system_error("cannot create " + part);
    }
  }
  if (access((path_ + "/.").c_str(), W_OK) != 0) return os::system_error("cannot write " + path_);
  update_drop_list();
  return absl::OkStatus();
}

std::string LedgerFolder::near_limit_path(const std::string& path) {
  return std::string(path).insert(path.rfind('/') + 1, "near-limit.");
}

void LedgerFolder::note_drop(ledger::Drops drop) {
  drop_count_ += drop.processes;
  {
    const std::lock_guard lock(mutex_);
    unwritten_drops_.push_back(std::move(drop));
  }
  update_drop_list();
}

void LedgerFolder::update_drop_list() {
  const std::lock_guard lock(mutex_);
  std::vector<ledger::Drops> list = ledger::read_drop_list(path_);
  const size_t expired = std::erase_if(list, [this](const ledger::Drops& drops) {
    return drops.last_end + retention_.max_age.count() < static_cast<uint64_t>(time(nullptr));
  });
  if (expired == 0 && unwritten_drops_.empty() &&
      access(ledger::drop_list_path(path_).c_str(), F_OK) == 0) {
    return;
  }
  list.insert(list.end(), unwritten_drops_.begin(), unwritten_drops_.end());
  if (write_drop_list(path_, list)) unwritten_drops_.clear();
}

std::string LedgerFolder::path_for(const ledger::Process& process,
                                   const server::Client& client) const {
  return absl::StrCat(path_, "/",
                      ledger::program_label(process.command.empty() ? "" : process.command.front()),
                      ".", process.pid, ".", absl::Hex(process.stream, absl::kZeroPad16),
                      client.is_own_user() ? "" : ".from-" + client.owner(), ".ledger");
}

uint64_t LedgerFolder::hold(const std::string& path) {
  const std::lock_guard lock(mutex_);
  File& file = files_[path];
  ++file.holders;
  return ++file.last_hold;
}

void LedgerFolder::release(const std::string& path) {
  const std::lock_guard lock(mutex_);
  --files_[path].holders;
  refresh(path);
}

void LedgerFolder::set_size(const std::string& path, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes_ += room_for(bytes) - std::exchange(files_[path].bytes, room_for(bytes));
}

absl::Status LedgerFolder::publish(const std::string& path, uint64_t hold,
                                   os::ReplacementFile& file) {
  const std::lock_guard lock(mutex_);
  return files_[path].last_hold == hold ? file.publish() : absl::OkStatus();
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
  known.bytes = room_for(file.st_size);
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
  update_drop_list();
}

bool LedgerFolder::delete_unless_held(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto file = files_.find(path);
  if (file == files_.end() || file->second.holders != 0) return false;
  bytes_ -= file->second.bytes;
  files_.erase(file);
  return unlink(path.c_str()) == 0;
}

void LedgerFolder::delete_surplus() {
  const Time expiry = std::chrono::system_clock::now() - retention_.max_age;
  std::unique_lock lock(mutex_);
  if (bytes_ <= retention_.max_bytes && oldest_ >= expiry) return;
  std::vector<std::tuple<Time, std::string, uint64_t>> candidates;
  for (const auto& [path, file] : files_) {
    if (file.holders == 0) candidates.emplace_back(file.modified, path, file.bytes);
  }
  // A little more than needed, so that the next ledger does not bring us here again.
  const uint64_t target =
      retention_.max_bytes - (bytes_ > retention_.max_bytes ? retention_.max_bytes / 20 : 0);
  oldest_ = Time::max();
  lock.unlock();
  std::ranges::sort(candidates);

  struct Share {
    uint64_t bytes = 0;
    std::deque<std::pair<std::string, uint64_t>> files;  // From the oldest.
  };
  std::map<std::string, Share> shares;
  Time oldest_left = Time::max();
  size_t deleted = 0;
  for (auto& [modified, path, size] : candidates) {
    if (modified < expiry) {
      deleted += delete_unless_held(path) ? 1 : 0;
      continue;
    }
    oldest_left = std::min(oldest_left, modified);
    Share& share = shares[owner_in(path)];
    share.bytes += size;
    share.files.emplace_back(std::move(path), size);
  }
  while (bytes() > target && !shares.empty()) {
    const auto largest =
        std::ranges::max_element(shares, {}, [](const auto& item) { return item.second.bytes; });
    Share& share = largest->second;
    deleted += delete_unless_held(share.files.front().first) ? 1 : 0;
    share.bytes -= share.files.front().second;
    share.files.pop_front();
    if (share.files.empty()) shares.erase(largest);
  }
  lock.lock();
  oldest_ = std::min(oldest_, oldest_left);
  lock.unlock();
  if (deleted != 0) {
    log_rarely(spdlog::level::info,
               absl::StrCat("deleted old ledgers for --max-disk or --max-age: ", deleted),
               "deleted");
  }
}

}  // namespace heapledger::daemon
