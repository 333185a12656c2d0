#include "collector/ledger/privacy.h"

#include <algorithm>

#include "collector/ledger/identity.h"

namespace heapledger::ledger {

void remove_private_parts(Process& process) {
  process.settled_service = service_name(process);
  std::vector<std::string> command;
  for (const std::string& word : process.command) {
    const bool is_script = command.size() == 1 && word.ends_with(".py") &&
                           std::ranges::any_of(process.modules, [&](const Module& module) {
                             return module.is_python() && module.path.ends_with(word);
                           });
    if (command.empty() || is_script || word.starts_with(kGoogleTestFilter)) {
      command.push_back(word);
    } else if (command.back() != "...") {
      command.emplace_back("...");
    }
  }
  // A running process may have rewritten all its arguments as one.
  if (process.is_joined_late && !command.empty())
    command[0].resize(std::min(command[0].find(' '), command[0].size()));
  process.command = std::move(command);
  for (Finding& finding : process.findings) {
    finding.damaged_bytes.clear();
    // A wild pointer is often text that was written over a real one.
    if (finding.facts.place == wire::Place::kUnknown) finding.facts.address = 0;
  }
}

}  // namespace heapledger::ledger
