#include "analysis/live/monitor.h"

#include <csignal>

#include "analysis/live/control_answers.h"
#include "analysis/live/web_pages.h"
#include "analysis/profile/process_words.h"

namespace heapledger::analysis {

void Monitor::see_off(session::Session& process, const std::string& ledger_path) {
  const LiveProcess departed = processes.take_departed(process);
  departed.catch_up();
  metrics.count_last(departed);
  departed.with_profile(Figures::kTrends, [&](const LiveView& view) {
    const ledger::Process& record = *view.process.record;
    Glance glance = Glance::of(view, process.client());
    glance.ending = ending_phrase(record);
    glance.ledger_path = ledger_path;
    glance.has_ended_well = glance.findings + glance.bytes_per_second == 0 &&
                            (record.ending != wire::Ending::kSignal || record.status == SIGTERM) &&
                            record.ending != wire::Ending::kLost;
    departures.add(std::move(glance));
  });
}

daemon::Services Monitor::services() {
  return {
      .annotate =
          [this](session::Session& process, ledger::Ledger& ledger, const std::string& final_path) {
            store_names(names.names_for(process, ledger.processes.front()), ledger);
            if (!final_path.empty()) see_off(process, final_path);
          },
      .answer = [this](
                    const daemon::Command& command,
                    const server::Client& asker) { return answer_command(*this, command, asker); },
      .serve_http =
          [this](const daemon::HttpRequest& request) { return web_page(*this, request); }};
}

}  // namespace heapledger::analysis
