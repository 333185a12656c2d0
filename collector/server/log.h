// The daemon's log, on stderr. Only log.cpp sees spdlog, which is slow to compile.
#pragma once

#include <string>

namespace heapledger::server {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void set_log_level(LogLevel least);
void log(LogLevel level, const std::string& message);

}  // namespace heapledger::server
