#include "analysis/doctor/process.h"

#include <absl/strings/ascii.h>

#include "analysis/base/text.h"
#include "collector/attach/attachment.h"

namespace heapledger::doctor {

Checks check_process(pid_t pid, bool trusts_seccomp) {
  attach::take_child_signal();
  const absl::StatusOr<attach::Target> target = attach::Target::open(pid);
  const absl::StatusOr<attach::Prospect> prospect =
      target.ok() ? attach::rehearse(*target, trusts_seccomp) : target.status();
  if (!prospect.ok()) {
    std::string text = analysis::printable(std::string(prospect.status().message())) + ".";
    text[0] = absl::ascii_toupper(text[0]);
    return {{Grade::kProblem, text}};
  }
  Checks checks = {
      {Grade::kOk, "This user may trace it, and it has a thread that can be borrowed."}};
  if (prospect->library == attach::Code::Library::kPreloaded) {
    checks.push_back(
        {Grade::kOk, "It has the preload, so attach will also show what it allocated earlier."});
  }
  if (prospect->executable_has_malloc) {
    checks.push_back(
        {Grade::kWarning,
         "The executable defines malloc itself, so only the memory that it maps will be seen."});
  }
  if (const size_t children = target->children().size()) {
    checks.push_back(
        {Grade::kWarning, analysis::cat("It has ", analysis::counted(children, "child process"),
                                        ", which attach will not record.")});
  }
  return checks;
}

}  // namespace heapledger::doctor
