// What a process is called. docs/services.md gives the rules in words.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::ledger {

inline constexpr std::string_view kGoogleTestFilter = "--gtest_filter=";

// The file name of what it ran.
std::string program_name(const Process& process);

// The user's name for it, or the best that can be derived. Never empty.
std::string service_name(const Process& process);

// The runtime's short ID, or a name. Empty if it is in no container that can be recognised.
std::string container_name(const Process& process);

std::map<std::string, std::string> labels_of(const Process& process);

// As the collector's host knows it.
inline uint32_t outer_pid(const Process& process) {
  return process.outside.pid != 0 ? process.outside.pid : process.pid;
}

}  // namespace heapledger::ledger
