#include "analysis/cli/run_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analysis/base/text.h"
#include "analysis/symbols/names.h"

namespace heapledger::cli {
namespace {

void log_process(const ledger::Process& process) {
  const auto log = [&](const std::string& what) {
    spdlog::debug(analysis::printable(
        analysis::cat("process ", process.pid, " (",
                      process.command.empty() ? "" : process.command.front(), "): ", what)));
  };
  // One that never ran the library has only a note.
  if (!process.allocator.empty()) {
    std::vector<std::string> heaps;
    for (const ledger::Heap& heap : std::span(process.heaps).subspan(1)) heaps.push_back(heap.name);
    log(analysis::cat("bound ", analysis::join_words(heaps), ", with blocks from ",
                      process.allocator));
  }
  for (const ledger::Note& note : process.notes) log(note.text);
}

std::string fate_of(const std::string& path, const analysis::ModuleNames& names) {
  using analysis::cat;
  using analysis::FileState;
  if (names.state == FileState::kMissing) return cat("skipped ", path, ": it was not found");
  if (names.state == FileState::kOtherBuild) return cat("skipped ", path, ": it is another build");
  const bool has_lines = std::ranges::any_of(names.addresses, [](const auto& address) {
    return !address.calls.empty() && address.calls[0].file != 0;
  });
  return cat("found ", names.state == FileState::kDebugFileOnly ? "only the debug file of " : "",
             path,
             has_lines            ? ", with lines"
             : names.sought_lines ? ", without lines"
                                  : ", and did not look for lines");
}

}  // namespace

void log_what_was_recorded(ledger::Ledger& ledger) {
  if (!spdlog::should_log(spdlog::level::debug)) return;
  const analysis::Names names = analysis::load_names(ledger);
  std::set<std::string> logged;
  for (const ledger::Process& process : ledger.processes) {
    log_process(process);
    for (const ledger::Module& module : process.modules) {
      const auto found = names.find(analysis::module_key(module));
      if (module.is_python() || found == names.end() || !logged.insert(found->first).second)
        continue;
      spdlog::debug(analysis::printable(fate_of(module.path, found->second)));
    }
  }
}

}  // namespace heapledger::cli
