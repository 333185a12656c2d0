#include "collector/supervisor/program_file.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>
#include <system_error>

#include "collector/os/descriptor.h"
#include "collector/os/elf_facts.h"
#include "collector/wire/option_values.h"

namespace heapledger::supervisor {
namespace {

// As the kernel has them.
constexpr size_t kShebangBytes = 256;
constexpr int kMaxInterpreterDepth = 5;

#if defined(__aarch64__)
constexpr uint16_t kOwnMachine = EM_AARCH64;
#else
constexpr uint16_t kOwnMachine = EM_X86_64;
#endif

std::string machine_name(uint16_t machine) {
  switch (machine) {
    case EM_386:
      return "x86";
    case EM_X86_64:
      return "x86-64";
    case EM_ARM:
      return "ARM";
    case EM_AARCH64:
      return "aarch64";
    case EM_RISCV:
      return "RISC-V";
    default:
      return "ELF machine " + std::to_string(machine);
  }
}

std::optional<os::ElfFacts> elf_facts(const std::string& path) {
  const os::Descriptor file = os::open_regular_file(path);
  return file ? os::read_elf_facts(file.get()) : std::nullopt;
}

// Empty unless the file starts with #!.
std::string script_interpreter(const std::string& path) {
  const std::string start = os::read_start(path, kShebangBytes);
  if (!start.starts_with("#!")) return {};
  const size_t first = std::min(start.find_first_not_of(" \t", 2), start.size());
  return start.substr(first, start.find_first_of(" \t\n", first) - first);
}

std::optional<std::string> foreign_architecture(const os::ElfFacts& elf) {
  if (elf.is_64_bit && elf.machine == kOwnMachine) return std::nullopt;
  return std::string("is built for another architecture (") + (elf.is_64_bit ? "" : "32-bit ") +
         machine_name(elf.machine) + ", not " + machine_name(kOwnMachine) + ")";
}

std::optional<std::string> gained_privileges(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  const std::string consequence = ", so the loader ignores LD_PRELOAD; record a copy without ";
  if ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) {
    return "is setuid" + consequence + "that bit";
  }
  if ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) {
    return "is setgid" + consequence + "that bit";
  }
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities" + consequence + "them";
  }
  return std::nullopt;
}

std::optional<std::string> binary_obstacle(const std::string& path) {
  if (const std::optional<os::ElfFacts> elf = elf_facts(path)) {
    if (std::optional<std::string> foreign = foreign_architecture(*elf)) return foreign;
    const bool is_loader = path.find("/ld-linux") != std::string::npos;
    if (elf->interpreter.empty() && !is_loader) {
      return "is statically linked, so no library can be preloaded into it; link it dynamically";
    }
    if (elf->interpreter.find("ld-musl") != std::string::npos) {
      return "is linked against musl, and heapledger needs glibc";
    }
  }
  return gained_privileges(path);
}

// The binary that the kernel runs for `path`, and how to speak of it.
struct Binary {
  std::string path;
  std::string subject = "it ";
};

Binary follow_interpreters(const std::string& path) {
  Binary binary{path};
  for (int depth = 0; depth < kMaxInterpreterDepth; ++depth) {
    const std::string interpreter = script_interpreter(binary.path);
    if (interpreter.empty()) break;
    binary = {interpreter, "its interpreter " + interpreter + " "};
  }
  return binary;
}

}  // namespace

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* variable = std::getenv("PATH");
  const std::string folders = std::string(variable != nullptr ? variable : "/bin:/usr/bin") + ":";
  std::optional<std::string> last_resort;
  for (std::string_view rest = folders; !rest.empty();) {
    const std::string_view folder = wire::take_until(rest, ':');
    const std::string path = std::string(folder.empty() ? "." : folder) + "/" + name;
    struct stat file {};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    if (eaccess(path.c_str(), X_OK) == 0) return path;
    if (!last_resort) last_resort = path;
  }
  return last_resort;
}

std::string explain_missing_program(const std::string& name) {
  const bool is_here = static_cast<bool>(os::open_regular_file(name));
  return "command not found" + (is_here ? "; did you mean ./" + name + "?" : "");
}

bool is_text_file(const std::string& path) {
  const std::string start = os::read_start(path, kShebangBytes);
  return !start.starts_with("#!") && start.find('\0') >= start.find('\n');
}

std::string running_binary(const std::string& path) { return follow_interpreters(path).path; }

std::optional<std::string> find_obstacle(const std::string& path) {
  const Binary binary = follow_interpreters(path);
  const std::optional<std::string> obstacle = binary_obstacle(binary.path);
  return obstacle ? std::optional(binary.subject + *obstacle) : std::nullopt;
}

std::string explain_exec_error(const std::string& path, int error) {
  const Binary binary = follow_interpreters(path);
  if (const std::optional<os::ElfFacts> elf = elf_facts(binary.path); elf && error != EACCES) {
    if (const auto foreign = foreign_architecture(*elf)) return binary.subject + *foreign;
    if (error == ENOENT) {
      return binary.subject + "needs the loader " + elf->interpreter + ", which does not exist";
    }
  }
  if (error == ENOENT && binary.path.ends_with('\r')) return "its #! line ends with CR LF";
  if (error == ENOENT && binary.path != path) return binary.subject + "does not exist";
  return std::generic_category().message(error);
}

}  // namespace heapledger::supervisor
