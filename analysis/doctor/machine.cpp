#include "analysis/doctor/machine.h"

#include <gnu/libc-version.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "analysis/base/text.h"
#include "analysis/doctor/gpu.h"
#include "collector/supervisor/rendezvous.h"
#include "collector/supervisor/supervisor.h"
#include "collector/wire/options.h"

namespace heapledger::doctor {
namespace {

using analysis::cat;
using analysis::format_bytes;

constexpr wire::Amount kTrialLeak = {.bytes = 4321, .blocks = 1};

Check describe_system() {
  utsname system{};
  uname(&system);
  return {Grade::kOk, cat(system.machine, ", Linux ", system.release, ", glibc ",
                          gnu_get_libc_version(), ", ", getpagesize() / 1024, " KiB pages.")};
}

rlim_t soft_limit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

uint64_t kernel_setting(const std::string& name) {
  const std::string text = os::read_start("/proc/sys/vm/" + name, 32);
  uint64_t value = 0;
  wire::parse_number(std::string_view(text).substr(0, text.find('\n')), 10, value);
  return value;
}

void check_limits(Checks& checks) {
  for (const auto& [resource, flag] : {std::pair(RLIMIT_AS, "-v"), {RLIMIT_DATA, "-d"}}) {
    if (soft_limit(resource) == RLIM_INFINITY) continue;
    checks.push_back(
        {Grade::kWarning,
         cat("Memory is limited to ", format_bytes(soft_limit(resource)), " (ulimit ", flag,
             "). Blocks will come from the program's own allocator, which is "
             "slower, and heapledger's own memory counts against the limit.")});
  }
  if (soft_limit(RLIMIT_FSIZE) != RLIM_INFINITY) {
    checks.push_back(
        {Grade::kWarning, cat("Files are limited to ", format_bytes(soft_limit(RLIMIT_FSIZE)),
                              " (ulimit -f), so a larger ledger cannot be saved.")});
  }
  constexpr rlim_t kFewDescriptors = 256;
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < kFewDescriptors) {
    checks.push_back({Grade::kWarning, cat("Open files are limited to ", files.rlim_max,
                                           " (ulimit -Hn), and every "
                                           "process that is being recorded takes some of them.")});
  }
  constexpr uint64_t kNeverOvercommit = 2;
  if (kernel_setting("overcommit_memory") == kNeverOvercommit) {
    checks.push_back({Grade::kWarning,
                      "vm.overcommit_memory is 2, so the 32 MiB that mimalloc reserves for each "
                      "thread count as used. --allocator=program avoids that."});
  }
  if (const uint64_t mappings = kernel_setting("max_map_count")) {
    // As interposer/heap/guarded_blocks.cpp shares them out.
    checks.push_back({Grade::kOk, cat("About ", analysis::format_count(mappings * 3 / 8),
                                      " blocks can have guard pages at once (vm.max_map_count).")});
  }
  if (access(".", W_OK) != 0) {
    checks.push_back({Grade::kWarning,
                      "The working folder is not writable, so give the ledger a place with -o."});
  }
}

void check_variables(Checks& checks) {
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    const char* value = std::getenv(std::string(spec.variable).c_str());
    if (value == nullptr || *value == '\0') continue;
    wire::Options parsed;
    const std::string setting = cat(spec.variable, "=", value);
    checks.push_back(spec.parse(value, parsed)
                         ? Check{Grade::kOk, setting + " is set, and applies to every run."}
                         : Check{Grade::kProblem, cat(setting, " is not ", spec.values, ".")});
  }
}

// The interposer loads it only when a frame needs it, so the trial run cannot tell.
Check check_libunwind(const std::string& library) {
  const std::string folders =
      cat(library.substr(0, library.rfind('/')), "/heapledger:" HEAPLEDGER_LIBRARY_FOLDERS);
  for (std::string_view rest = folders; !rest.empty();) {
    const std::string path = cat(wire::take_until(rest, ':'), "/" HEAPLEDGER_LIBUNWIND_FILE);
    if (access(path.c_str(), R_OK) == 0) return {Grade::kOk, "libunwind is at " + path + "."};
  }
  return {Grade::kWarning,
          HEAPLEDGER_LIBUNWIND_FILE " is missing, so some stacks will end at hand-written code."};
}

void judge_trial(const supervisor::RunResult& result, Checks& checks) {
  const std::string& failure =
      result.start_error.empty() ? result.account.why_unrecorded : result.start_error;
  if (!failure.empty() || result.exit_status != 0) {
    checks.push_back({Grade::kProblem, cat("A trial run failed with the status ",
                                           result.exit_status, ". ", failure)});
    return;
  }
  const ledger::Process& process = result.account.ledger.processes.front();
  const bool found_leak = std::ranges::any_of(process.classes, [](const wire::Classes& classes) {
    return classes.definitely_lost == kTrialLeak;
  });
  checks.push_back(found_leak
                       ? Check{Grade::kOk, cat("A trial run was recorded, with blocks from ",
                                               process.allocator, ", and its leak was found.")}
                       : Check{Grade::kWarning, "A trial run was recorded, but not its leak."});
  for (const ledger::Note& note : process.notes) checks.push_back({Grade::kWarning, note.text});
}

void run_trial(Checks& checks) {
  std::error_code error;
  supervisor::RunRequest request;
  request.command = {std::filesystem::read_symlink("/proc/self/exe", error),
                     std::string(kTrialArgument)};
  // An empty variable stands for the default.
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    request.settings[std::string(spec.variable)] = "";
  }
  supervisor::Supervisor supervisor;
  const absl::StatusOr<supervisor::RunResult> result = supervisor.run(request);
  if (!result.ok()) {
    checks.push_back({Grade::kProblem, cat("A trial run could not start: ",
                                           std::string(result.status().message()), ".")});
    return;
  }
  judge_trial(*result, checks);
  if (result->exit_status == 0) check_gpu(supervisor, request, checks);
}

void* lose_a_block(void* /*unused*/) {
  static void* volatile block = nullptr;
  block = std::malloc(kTrialLeak.bytes);
  block = nullptr;
  return block;
}

}  // namespace

Checks check_machine() {
  Checks checks = {describe_system()};
  check_limits(checks);
  check_variables(checks);
  const absl::StatusOr<std::string> library = supervisor::find_library();
  if (!library.ok()) {
    checks.push_back({Grade::kProblem, cat("The installation is incomplete: ",
                                           std::string(library.status().message()), ".")});
    return checks;
  }
  checks.push_back(check_libunwind(*library));
  run_trial(checks);
  return checks;
}

// No pointer survives on the stack of a thread that has ended. The other one has to be stopped for
// the scan.
void act_as_trial() {
  pthread_t thread{};
  const auto wait_for_ever = [](void* /*unused*/) -> void* {
    while (true) pause();
  };
  pthread_create(&thread, nullptr, wait_for_ever, nullptr);
  if (pthread_create(&thread, nullptr, lose_a_block, nullptr) == 0) {
    pthread_join(thread, nullptr);
  } else {
    lose_a_block(nullptr);
  }
}

}  // namespace heapledger::doctor
