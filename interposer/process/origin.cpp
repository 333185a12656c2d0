#include "interposer/process/origin.h"

#include <array>

#include "collector/wire/option_values.h"
#include "interposer/platform/arena.h"
#include "interposer/platform/file.h"
#include "interposer/process/process.h"

namespace heapledger::origin {
namespace {

std::string_view lines_of(const char* path, std::string_view (*pick)(std::string_view)) {
  std::array<char, 512> scratch;
  Text<1024> lines;
  const bool was_read = File(path).for_each_line(scratch, [&](std::string_view line) {
    if (const std::string_view part = pick(line); !part.empty()) lines << part << "\n";
  });
  return was_read ? arena::copy(lines.view()) : "";
}

std::string_view if_telling_cgroup(std::string_view line) {
  std::string_view rest = line;
  wire::take_until(rest, ':');
  const std::string_view controllers = wire::take_until(rest, ':');
  return controllers.empty() || controllers == "name=systemd" || controllers == "memory" ? line
                                                                                         : "";
}

std::string_view source_if_runtimes(std::string_view mount) {
  for (int field = 0; field < 3; ++field) wire::take_until(mount, ' ');
  const std::string_view source = wire::take_until(mount, ' ');
  const std::string_view target = wire::take_until(mount, ' ');
  return target == "/etc/hostname" || target == "/dev/termination-log" ? source : "";
}

}  // namespace

wire::Origin as_named() { return {options().service, options().labels}; }

wire::Origin find() {
  wire::Origin origin = as_named();
  // Not by uname, for which a filter that the program has inherited may kill it.
  origin.host = lines_of("/proc/sys/kernel/hostname", [](std::string_view line) { return line; });
  if (!origin.host.empty()) origin.host.remove_suffix(1);
  std::string_view folder = arena::copy(absolute_path("x").view());
  folder.remove_suffix(std::min<size_t>(2, folder.size()));
  origin.folder = base_name(folder);
  origin.cgroups = lines_of("/proc/self/cgroup", if_telling_cgroup);
  // A container with a cgroup namespace sees itself at the root.
  if (origin.cgroups.ends_with(":/\n"))
    origin.mounts = lines_of("/proc/self/mountinfo", source_if_runtimes);
  return origin;
}

}  // namespace heapledger::origin
