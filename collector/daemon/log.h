// The daemon's log, on stderr. Only log.cpp sees spdlog, which is slow to compile.
#pragma once

#include <string>

namespace heapledger::daemon {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void set_log_level(LogLevel least);
void log(LogLevel level, const std::string& message);
// For what clients can cause again and again: at most once in ten seconds for each topic, which is
// the message itself unless given.
void log_rarely(LogLevel level, const std::string& message, const std::string& topic = "");

}  // namespace heapledger::daemon
