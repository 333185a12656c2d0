// This process's stream of records, to the collector or to a file.
//
// Any thread may call any of these, and none waits for the collector unless it is given time to.
// Values are absolute, so a collector that is slow or absent costs resolution and nothing else: no
// new update is made while one is waiting, and a new connection starts with a replay.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "collector/wire/records.h"
#include "collector/wire/request.h"
#include "interposer/process/process.h"
#include "interposer/scan/resident.h"
#include "interposer/scan/site_classes.h"

namespace heapledger::stream {

// At start-up, and in a forked child.
void open();

// Whether a collector is connected, as far as is known.
bool has_collector();
// Empty unless it goes to a file.
std::string_view file_path();

// Sends what has changed. Returns how many bytes could not be sent yet.
size_t update(const std::optional<resident::Account>& memory = std::nullopt);
// Only tries again with those.
size_t send_backlog();

// These record a moment, to be sent with the next update: a heap's peak, and one that the program
// names. The second returns its time.
void mark_peak(uint32_t heap);
uint64_t mark_moment(std::string_view name);

// Gives the collector the module's file, in case it is gone by the time that names are needed.
void pass_module_file(uint32_t module, bool may_be_overwritten);

// Takes a last reading of resident memory, and frees the descriptors that it is read from.
void stop_measuring();

struct ScanResult {
  SiteClasses by_site;
  uint64_t duration_us = 0;
};

// For a scan that nobody has asked for over the stream.
void record_scan(const ScanResult& scan);

// The collector's next request, if one is waiting and the last has been answered.
std::optional<wire::Request> next_request();
// Sends an update and then the reply.
void answer(const wire::Reply& reply, std::optional<ScanResult> scan = std::nullopt);
// Records that process.mode holds from now on.
void mode_changed();

struct Ending {
  wire::End end;
  std::optional<ScanResult> scan;
  std::optional<resident::Account> memory;
  // Taken before the last checks, whose time would look like an idle end of the program's.
  uint64_t time_us = elapsed_us();
};

// Sends the last update. After it only a changed End is sent, until reopen().
void close(const Ending& ending);
// For a process that goes on after all, as when exec has failed.
void reopen();

}  // namespace heapledger::stream
