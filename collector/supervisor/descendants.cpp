#include "collector/supervisor/descendants.h"

#include <dirent.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "collector/os/descriptor.h"

namespace heapledger::supervisor {
namespace {

constexpr size_t kMaxEnvironmentBytes = 8 << 20;

pid_t newest_pid() {
  const std::string load = os::read_start("/proc/loadavg", 256);
  return std::atoi(load.substr(load.rfind(' ') + 1).c_str());
}

bool may_carry(const std::string& process, const std::string& token) {
  const auto read_environment = [&] {
    return os::read_start(process + "/environ", kMaxEnvironmentBytes);
  };
  std::string environment = read_environment();
  if (environment.empty()) {
    // Kernel threads, zombies and other users' processes show no executable.
    if (char letter = 0; readlink((process + "/exe").c_str(), &letter, 1) < 0) return false;
    if (os::read_start(process + "/cmdline", 1).empty()) return true;
    environment = read_environment();
  }
  return environment.find(token) != std::string::npos;
}

}  // namespace

bool has_descendants(pid_t first, const std::string& token) {
  const std::unique_ptr<DIR, int (*)(DIR*)> processes(opendir("/proc"), closedir);
  if (!processes) return false;
  const pid_t newest = newest_pid();
  while (const dirent* entry = readdir(processes.get())) {
    const pid_t pid = std::atoi(entry->d_name);
    const bool has_wrapped_to = newest < first && pid <= newest;
    if (pid > 0 && (pid > first || has_wrapped_to) &&
        may_carry(std::string("/proc/") + entry->d_name, token)) {
      return true;
    }
  }
  return false;
}

}  // namespace heapledger::supervisor
