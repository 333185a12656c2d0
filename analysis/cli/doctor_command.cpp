#include "analysis/cli/doctor_command.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "analysis/base/text.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/doctor/machine.h"
#include "analysis/doctor/process.h"
#include "analysis/doctor/program.h"
#include "analysis/report/page.h"
#include "collector/os/signals.h"
#include "collector/supervisor/program_file.h"

namespace heapledger::cli {
namespace {

using analysis::Style;
using doctor::Grade;

absl::StatusOr<std::string> locate(const std::string& program) {
  const std::optional<std::string> path = supervisor::find_program(program);
  if (!path)
    return absl::NotFoundError(program + ": " + supervisor::explain_missing_program(program));
  struct stat file {};
  if (stat(path->c_str(), &file) != 0) return os::system_error("cannot read " + *path);
  if (!S_ISREG(file.st_mode)) return absl::InvalidArgumentError(*path + " is not a regular file");
  return *path;
}

Style style_of(Grade grade) {
  return std::array{Style::kPlain, Style::kWarning, Style::kBad}.at(static_cast<size_t>(grade));
}

void write_checks(const std::string& title, const doctor::Checks& checks, analysis::Page& page) {
  constexpr std::array kLabels = {"  ok       ", "  warning  ", "  problem  "};
  page.heading({title, Style::kBold});
  for (const doctor::Check& check : checks) {
    page.paragraph(kLabels.at(static_cast<size_t>(check.grade)),
                   {check.text, style_of(check.grade)});
  }
}

}  // namespace

int run_doctor(const DoctorSubject& subject, const analysis::SearchPath& search) {
  const std::string& program = subject.program;
  const absl::StatusOr<std::string> path = program.empty() ? program : locate(program);
  if (!path.ok()) return fail(kExitBadCall, path.status());
  const doctor::Checks of_program =
      path->empty() ? doctor::Checks() : doctor::check_program(*path, search);
  const doctor::Checks of_machine = subject.pid != 0
                                        ? doctor::check_process(subject.pid, subject.trusts_seccomp)
                                        : doctor::check_machine();
  const os::ScopedSignalMask signals(SIG_SETMASK, os::signal_set({}));

  const auto count = [&](Grade grade) {
    return static_cast<size_t>(std::ranges::count(of_machine, grade, &doctor::Check::grade) +
                               std::ranges::count(of_program, grade, &doctor::Check::grade));
  };
  const size_t problems = count(Grade::kProblem);
  const size_t warnings = count(Grade::kWarning);
  const absl::Status written = write_to_path("-", [&](analysis::Output& out, bool colour) {
    analysis::Page page(out, colour);
    if (problems != 0) {
      page.line({{"Recording will not work.", Style::kBad}});
    } else {
      page.line({{"Recording will work", Style::kGood},
                 warnings == 0 ? "." : ", with " + analysis::counted(warnings, "warning") + "."});
    }
    write_checks(subject.pid != 0 ? analysis::cat("Process ", subject.pid) : "This machine",
                 of_machine, page);
    if (!path->empty()) write_checks(*path, of_program, page);
  });
  if (!written.ok()) return fail(kExitBadCall, written);
  return problems == 0 ? EXIT_SUCCESS : kExitCannotRecord;
}

}  // namespace heapledger::cli
