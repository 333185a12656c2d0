#include "analysis/live/web_pages.h"

#include <malloc.h>

#include "analysis/live/live_page.h"
#include "analysis/live/live_pprof.h"

namespace heapledger::analysis {
namespace {

using daemon::HttpRequest;
using daemon::HttpResponse;

HttpResponse profile_page(Monitor& monitor, const HttpRequest& request,
                          std::string_view default_type) {
  if (request.query.contains("seconds"))
    return {400, "Profiles are cumulative; fetch two, and give pprof the first as -base.\n"};
  std::vector<LiveProcess> processes = monitor.processes.connected();
  std::erase_if(processes, [&](const LiveProcess& process) {
    return !process.session().with_state([&](const SessionState& state) {
      return is_asked_for(request, Glance::of_names(state, process.session().client()));
    });
  });
  if (processes.empty() && request.query.contains("pid"))
    return {404, "No such process is connected.\n"};
  const size_t hidden = std::erase_if(processes, [&](const LiveProcess& process) {
    return request.asker && !request.is_from_group &&
           !request.asker->may_control(process.session().client());
  });
  if (hidden != 0 && processes.empty()) {
    return {403,
            "These processes are other users'. Root, a member of the collector's --group or a "
            "token may read their profiles.\n"};
  }
  const auto heap = request.query.find("heap");
  const bool is_whole = request.query.contains("whole") || request.query.contains("pid");
  return {200,
          live_pprof(processes, default_type, heap == request.query.end() ? "" : heap->second,
                     is_whole),
          "application/octet-stream"};
}

// Its copies may be as large as all the tables.
HttpResponse in_turn(Monitor& monitor, const std::function<HttpResponse()>& make) {
  const std::unique_lock turn(monitor.one_report,
                              std::chrono::system_clock::now() + std::chrono::seconds(20));
  if (!turn) return {503, "Other reports are being made.\n"};
  HttpResponse response = make();
  malloc_trim(0);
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
  if (request.path == "/debug/pprof/allocs")
    return in_turn(monitor, [&] { return profile_page(monitor, request, "alloc_space"); });
  if (request.path == "/debug/pprof/heap")
    return in_turn(monitor, [&] { return profile_page(monitor, request, "inuse_space"); });
  if (request.path == "/") return in_turn(monitor, [&] { return live_page(monitor, request); });
  return {404, "The pages are /, /metrics, /debug/pprof/allocs, /debug/pprof/heap and /healthz.\n"};
}

}  // namespace heapledger::analysis
