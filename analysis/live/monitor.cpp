#include "analysis/live/monitor.h"

#include "analysis/live/control_answers.h"
#include "analysis/live/web_pages.h"

namespace heapledger::analysis {

daemon::Services Monitor::services() {
  return {.annotate =
              [this](session::Session& process, ledger::Ledger& ledger, bool has_left) {
                store_names(names.names_for(process, ledger.processes.front()), ledger);
                if (!has_left) return;
                const LiveProcess departed = processes.take_departed(process);
                departed.catch_up();
                metrics.count_last(departed);
              },
          .answer =
              [this](const daemon::Command& command, const server::Client& asker) {
                return answer_command(*this, command, asker);
              },
          .serve_http =
              [this](const daemon::HttpRequest& request) { return web_page(*this, request); }};
}

}  // namespace heapledger::analysis
