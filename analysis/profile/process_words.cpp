#include "analysis/profile/process_words.h"

#include <array>

#include "analysis/base/text.h"

namespace heapledger::analysis {

std::string signal_name(uint32_t signal) {
  // As x86-64 and aarch64 number them. glibc has sigabbrev_np only since 2.32.
  constexpr std::array kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return signal - 1 < kNames.size() ? cat("SIG", kNames[signal - 1]) : cat("signal ", signal);
}

bool was_killed_for_memory(const ledger::Process& process) {
  return process.outside.memory_kill != ledger::MemoryKill::kNo;
}

std::string ending_phrase(const ledger::Process& process) {
  if (was_killed_for_memory(process)) {
    return cat("was ", process.outside.memory_kill == ledger::MemoryKill::kYes ? "" : "probably ",
               "killed for lack of memory");
  }
  switch (process.ending) {
    case wire::Ending::kExit:
      return cat("exited with ", process.status);
    case wire::Ending::kSignal:
      return "was killed by " + signal_name(process.status);
    case wire::Ending::kExec:
      return cat("became ", process.next_program.empty() ? "another program"
                                                         : base_name(process.next_program));
    case wire::Ending::kRunning:
      return "was still running";
    case wire::Ending::kDetached:
      return "was left running";
    default:
      return "was last heard from";
  }
}

}  // namespace heapledger::analysis
