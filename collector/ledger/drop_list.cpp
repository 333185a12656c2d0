#include "collector/ledger/drop_list.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <algorithm>
#include <map>

#include "collector/ledger/item_bytes.h"
#include "collector/os/descriptor.h"
#include "collector/wire/option_values.h"

namespace heapledger::ledger {
namespace {

constexpr size_t kDropListBytes = 4096;
constexpr size_t kMostDroppedServices = 24;  // So many lines of the greatest length fit.

}  // namespace

std::string drop_list_path(const std::string& folder) { return folder + "/.dropped"; }

std::vector<Drops> read_drop_list(const std::string& folder) {
  const std::string text = os::read_start(drop_list_path(folder), kDropListBytes);
  std::vector<Drops> list;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = wire::take_until(rest, '\n');
    Drops drops;
    for (uint64_t* number : {&drops.processes, &drops.first_start, &drops.last_end})
      wire::parse_number(wire::take_until(line, ' '), 10, *number);
    drops.service = line;
    if (drops.processes != 0) list.push_back(drops);
  }
  return list;
}

bool write_drop_list(const std::string& folder, const std::vector<Drops>& list) {
  std::map<std::string, Drops> joined;
  for (const Drops& drops : list) {
    const bool fits = (joined.size() < kMostDroppedServices || joined.contains(drops.service)) &&
                      drops.service.find('\n') == std::string::npos;
    const auto [entry, is_new] = joined.try_emplace(fits ? drops.service : "", drops);
    if (is_new) continue;
    entry->second.processes += drops.processes;
    entry->second.first_start = std::min(entry->second.first_start, drops.first_start);
    entry->second.last_end = std::max(entry->second.last_end, drops.last_end);
  }
  std::string text;
  for (const auto& [service, drops] : joined)
    absl::StrAppend(&text, drops.processes, " ", drops.first_start, " ", drops.last_end, " ",
                    service, "\n");
  text.resize(kDropListBytes, '\n');
  const os::Descriptor file(open(drop_list_path(folder).c_str(),
                                 O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  return file && os::write_all(file.get(), as_bytes(text));
}

}  // namespace heapledger::ledger
