#include "analysis/live/web_pages.h"

#include <malloc.h>

#include "analysis/base/text.h"
#include "analysis/export/html.h"
#include "analysis/live/live_pprof.h"
#include "collector/ledger/identity.h"

namespace heapledger::analysis {
namespace {

using daemon::HttpRequest;
using daemon::HttpResponse;

std::vector<LiveProcess> chosen_by(Monitor& monitor, const HttpRequest& request) {
  std::vector<LiveProcess> processes = monitor.processes.connected();
  const auto rules_out = [&](const char* parameter, const std::string& value) {
    const auto wanted = request.query.find(parameter);
    return wanted != request.query.end() && wanted->second != value;
  };
  std::erase_if(processes, [&](const LiveProcess& process) {
    return process.session().with_state([&](const SessionState& state) {
      const ledger::Process& record = state.decoder.process();
      return rules_out("pid", cat(state.shown_pid())) ||
             rules_out("program", program_name(record)) ||
             rules_out("service", service_name(record));
    });
  });
  return processes;
}

HttpResponse live_html(std::span<const LiveProcess> processes, bool hides_some, const View& view,
                       Monitor& monitor) {
  ledger::Ledger all;
  all.is_of_several_files = true;
  if (hides_some)
    all.warnings.emplace_back("Other users' processes are left out; root, or a token, sees them.");
  Names names;
  for (const LiveProcess& process : processes) {
    ledger::Process& copy = all.processes.emplace_back(process.session().snapshot());
    copy.pid = process.session().shown_pid();
    merge_names(names, monitor.names.names_for(process.session(), copy));
  }
  const Profile profile(all, std::move(names), monitor.names.rules(), monitor.options);
  Output out;
  write_html(Report(profile, view, {}), out);
  return {200, out.text(), "text/html; charset=utf-8"};
}

// `default_type` is that of a pprof profile, or empty for the HTML report.
HttpResponse live_report(Monitor& monitor, const HttpRequest& request,
                         std::string_view default_type) {
  if (!default_type.empty() && request.query.contains("seconds")) {
    return {400, "Profiles are cumulative; fetch two, and give pprof the first as -base.\n"};
  }
  const std::unique_lock turn(monitor.one_report,
                              std::chrono::system_clock::now() + std::chrono::seconds(20));
  if (!turn) return {503, "Other reports are being made.\n"};
  std::vector<LiveProcess> processes = chosen_by(monitor, request);
  if (processes.empty() && request.query.contains("pid"))
    return {404, "No such process is connected.\n"};
  // Unlike a profile, the page shows command lines and damaged bytes.
  const bool sees_all = !request.asker || (request.is_from_group && !default_type.empty());
  const size_t hidden = std::erase_if(processes, [&](const LiveProcess& process) {
    return !sees_all && !request.asker->may_control(process.session().client());
  });
  if (hidden != 0 && processes.empty() && !default_type.empty()) {
    return {403, "These processes are other users'. Root, a member of the collector's --group or a token may read their profiles.\n"};
  }
  View view;
  if (const auto heap = request.query.find("heap"); heap != request.query.end())
    view.heap = heap->second;
  const bool is_whole = request.query.contains("whole") || request.query.contains("pid");
  HttpResponse response =
      default_type.empty()
          ? live_html(processes, hidden != 0, view, monitor)
          : HttpResponse{200, live_pprof(processes, default_type, view.heap, is_whole),
                         "application/octet-stream"};
  malloc_trim(0);  // The copies may have been as large as all the tables.
  return response;
}

}  // namespace

HttpResponse web_page(Monitor& monitor, const HttpRequest& request) {
  if (request.path == "/healthz") {
    return monitor.roster.is_reachable
               ? HttpResponse{200, "ok\n"}
               : HttpResponse{503, "A socket's file is gone, so programs cannot connect.\n"};
  }
  if (request.path == "/metrics") {
    // Half of what Prometheus waits by default.
    monitor.name_workers.catch_up(monitor.processes.connected(), std::chrono::seconds(5));
    return {200, monitor.metrics.page(monitor.roster, monitor.processes),
            "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (request.path == "/debug/pprof/allocs") return live_report(monitor, request, "alloc_space");
  if (request.path == "/debug/pprof/heap") return live_report(monitor, request, "inuse_space");
  if (request.path == "/") return live_report(monitor, request, "");
  return {404, "The pages are /, /metrics, /debug/pprof/allocs, /debug/pprof/heap and /healthz.\n"};
}

}  // namespace heapledger::analysis
