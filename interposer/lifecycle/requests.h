// What a collector asks of a running process: an update, a leak scan, or another mode.
#pragma once

#include "collector/wire/records.h"
#include "interposer/scan/leak_scan.h"

namespace heapledger::requests {

// At start-up, and when asked. Threads follow with their next call.
void set_mode(wire::Mode mode);

// A collector's scan must not start inside malloc, so only the timer thread can make one.
enum class Caller : uint8_t { kTimer, kProgram };

// On the timer thread. With `spare_bytes` of memory it may scan a forked copy.
LeakScan scan_from_timer(uint64_t spare_bytes);

// A scan that the program asks for itself. Returns the bytes that are surely lost, or -1.
long scan_now(const ThreadState& self);

// For scan/python_exit.h. Its figures are not sent.
void scan_before_python_ends(const ThreadState& self);
// The same for scan/device_index.h.
void scan_before_driver_ends(const ThreadState& self);

// Answers those that are waiting.
void serve(Caller caller);

}  // namespace heapledger::requests
