#include "analysis/cli/scopes_command.h"

#include <cstdlib>

#include "analysis/base/embedded_files.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/exit_status.h"
#include "analysis/report/binary_survey.h"

namespace heapledger::cli {

int show_scopes(const std::vector<std::string>& paths, const AnalysisOptions& options) {
  absl::Status status = check_analysis_options(options);
  if (!status.ok()) return fail(kExitBadCall, status);
  const absl::Status written = write_to_path("-", [&](analysis::Output& out, bool colour) {
    if (paths.empty()) out << analysis::builtin_scopes_text();
    analysis::Page page(out, colour);
    for (const std::string& path : paths) {
      if (&path != &paths.front()) page.line();
      status.Update(analysis::write_survey(path, options.symbols, page));
    }
  });
  status.Update(written);
  return status.ok() ? EXIT_SUCCESS : fail(kExitBadCall, status);
}

}  // namespace heapledger::cli
