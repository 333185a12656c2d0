#include "analysis/live/name_cache.h"

#include <algorithm>
#include <array>

#include "analysis/base/text.h"
#include "collector/daemon/log.h"

namespace heapledger::analysis {
namespace {

size_t footprint_of(const ModuleNames& names) {
  size_t bytes = 0;
  for (const std::string& text : names.strings) bytes += sizeof(std::string) + text.size();
  for (const AddressNames& address : names.addresses) {
    bytes += sizeof address + address.calls.size() * sizeof(NamedCall);
  }
  return bytes;
}

void warn_of_missing_names(const server::Client& client, const ledger::Module& module,
                           std::string_view why) {
  // The vDSO has no file.
  if (module.path.find('/') == std::string::npos) return;
  daemon::log_rarely(spdlog::level::warn,
                     cat("no names for ", truncated(printable(module.path), 256), " of ",
                         client.description(), ": ", why),
                     module.path);
}

}  // namespace

bool NameCache::Reading::settles(const ModuleRequest& request, bool has_file) const {
  const bool is_too_early = os::Clock::now() < retry_at;
  if (has_failed) return is_too_early;
  return (names.state == FileState::kRead || (is_too_early && (had_file || !has_file))) &&
         std::ranges::includes(names.addresses, request.offsets, {}, &AddressNames::offset);
}

Names NameCache::names_for(session::Session& process, const ledger::Stacks& stacks) {
  Names names;
  for (const auto& entry : gather_requests(std::array{&stacks}, options_)) {
    const ModuleRequest& request = entry.second;
    const os::Descriptor file = process.open_binary(*request.module);
    names[entry.first] = look_up(process.client(), request, file);
  }
  packages_.add_to(names, stacks, reader_);
  return names;
}

ModuleNames NameCache::look_up(const server::Client& client, const ModuleRequest& request,
                               const os::Descriptor& file) {
  std::unique_lock lock(mutex_);
  // Other hosts pass no files, so they can share.
  std::shared_ptr<Entry>& slot =
      entries_[cat(client.uid ? client.owner() : "", " ", module_key(*request.module))];
  if (!slot) slot = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = slot;
  entry->last_use = ++uses_;
  std::shared_ptr<const Reading> known = entry->reading;
  lock.unlock();
  const auto has_file = static_cast<bool>(file);
  if (known->settles(request, has_file)) return part_of(known->names, request.offsets);

  const std::lock_guard turn(entry->one_reader);
  known = entry->reading;  // Only the thread whose turn it is writes it.
  if (!known->settles(request, has_file)) {
    known = std::make_shared<Reading>(read(client, request, file, *known));
    const std::lock_guard again(mutex_);
    entry->reading = known;
    forget_least_used();
  }
  return part_of(known->names, request.offsets);
}

NameCache::Reading NameCache::read(const server::Client& client, const ModuleRequest& request,
                                   const os::Descriptor& file, const Reading& known) const {
  absl::StatusOr<ModuleNames> names = reader_.read(request, known.names, file);
  const bool has_failed = !names.ok();
  if (has_failed) {
    warn_of_missing_names(client, *request.module, std::string(names.status().message()));
    names = known.names;
  } else if (names->state == FileState::kOtherBuild) {
    warn_of_missing_names(client, *request.module,
                          "the file here is another build (see --sysroot)");
  } else if (names->state == FileState::kMissing) {
    warn_of_missing_names(client, *request.module, "the file was not found (see --sysroot)");
  }
  constexpr size_t kEntryBytes = 1024;
  const size_t bytes = kEntryBytes + 2 * request.module->path.size() + footprint_of(*names);
  return {*std::move(names), static_cast<bool>(file), has_failed,
          os::Clock::now() + std::chrono::minutes(has_failed ? 10 : 1), bytes};
}

void NameCache::forget_least_used() {
  constexpr size_t kMostBytes = size_t{64} << 20;
  size_t bytes = 0;
  for (const auto& [key, entry] : entries_) bytes += entry->reading->bytes;
  while (bytes > kMostBytes && entries_.size() > 1) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& item) { return item.second->last_use; });
    bytes -= oldest->second->reading->bytes;
    entries_.erase(oldest);
  }
}

}  // namespace heapledger::analysis
