// This process's stream of records, to the collector or to a file, and a second one while
// `heapledger attach` is its guest.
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
#include "interposer/platform/file.h"
#include "interposer/transport/feed.h"

namespace heapledger::stream {

// At start-up, and in a forked child.
void open();

// In its place, in a process that is joined late and has only the guest's. The files are of /proc.
void prepare_late(const File& stat, const File& maps, const File& statm);

// Returns 0 or an error.
long admit_guest(const File& socket, const File& leash, std::string_view token, bool wants_files);
// Pulled if the guest has asked for the end, and dropped if it or its collector has gone.
enum class Leash : uint8_t { kNone, kHeld, kPulled, kDropped };
Leash look_at_leash();
// The note is for the guest alone.
void dismiss_guest(const LastWords& words, const wire::Note& note = {});

// Whether one is connected, as far as is known.
bool has_collector();
bool has_guest();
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

// For a scan that nobody has asked for over the stream.
void record_scan(const ScanResult& scan);

// The collector's next request, if one is waiting and the last has been answered.
std::optional<wire::Request> next_request();
// Sends an update and then the reply.
void answer(const wire::Reply& reply, std::optional<ScanResult> scan = std::nullopt);
// Records that process.mode holds from now on.
void mode_changed();

// Sends the last update. After it only a changed End is sent, until reopen().
void close(const LastWords& words);
// For a process that goes on after all, as when exec has failed.
void reopen();

}  // namespace heapledger::stream
