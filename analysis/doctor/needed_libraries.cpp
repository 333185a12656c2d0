#include "analysis/doctor/needed_libraries.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "collector/os/descriptor.h"
#include "collector/os/elf_facts.h"
#include "collector/wire/option_values.h"

namespace heapledger::doctor {
namespace {

std::string trace_loading(const std::string& program) {
  const os::Descriptor self = os::open_regular_file("/proc/self/exe");
  std::optional<os::ElfFacts> own = os::read_elf_facts(self.get());
  std::array<int, 2> ends{};
  if (!own || pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const os::Descriptor from_loader(ends[0]);
  os::Descriptor to_us(ends[1]);

  // The loader takes $ORIGIN from the path as given, and the kernel would have resolved links.
  std::error_code error;
  std::string path = std::filesystem::canonical(program, error);
  std::string trace = "LD_TRACE_LOADED_OBJECTS=1";
  std::array<char*, 3> arguments = {own->interpreter.data(), path.data(), nullptr};
  std::vector<char*> variables = {trace.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) variables.push_back(*entry);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, to_us.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, to_us.get(), STDERR_FILENO);
  pid_t pid = 0;
  const int failure =
      posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  to_us.reset();
  if (failure != 0) return {};

  std::string text;
  std::array<char, 4096> part{};
  for (ssize_t got = 0; (got = read(from_loader.get(), part.data(), part.size())) > 0;) {
    text.append(part.data(), static_cast<size_t>(got));
  }
  waitpid(pid, nullptr, 0);
  return text;
}

}  // namespace

NeededLibraries find_needed_libraries(const std::string& program) {
  NeededLibraries libraries;
  const std::string listing = trace_loading(program);
  for (std::string_view rest = listing; !rest.empty();) {
    // "\tSONAME => PATH (ADDRESS)", "\tPATH (ADDRESS)" or "\tSONAME => not found"
    std::string_view line = wire::take_until(rest, '\n');
    if (!line.starts_with('\t')) {
      const bool is_fatal = line.find("not found (required by") != std::string_view::npos ||
                            line.find("error while loading") != std::string_view::npos;
      if (is_fatal && libraries.complaint.empty()) libraries.complaint = line;
      continue;
    }
    line = line.substr(1, line.rfind(" (0x") - 1);
    constexpr std::string_view kArrow = " => ";
    const size_t arrow = line.find(kArrow);
    const std::string_view place =
        arrow == std::string_view::npos ? line : line.substr(arrow + kArrow.size());
    if (place == "not found") libraries.missing.emplace_back(line.substr(0, arrow));
    if (place.find('/') != std::string_view::npos) libraries.found.emplace_back(place);
  }
  return libraries;
}

}  // namespace heapledger::doctor
