#include "analysis/live/web_pages.h"

#include <numeric>

#include "analysis/base/text.h"
#include "analysis/export/html.h"
#include "analysis/export/weighted_stacks.h"
#include "collector/ledger/excerpt.h"

namespace heapledger::analysis {
namespace {

using daemon::HttpRequest;
using daemon::HttpResponse;

daemon::Processes chosen_by(const Monitor& monitor, const HttpRequest& request) {
  daemon::Processes processes = monitor.roster.processes();
  const auto rules_out = [&](const char* parameter, const std::string& value) {
    const auto wanted = request.query.find(parameter);
    return wanted != request.query.end() && wanted->second != value;
  };
  std::erase_if(processes, [&](const auto& process) {
    return rules_out("pid", cat(process->shown_pid())) ||
           rules_out("program", process->with_state([](const WatchedState& state) {
             return program_name(state.decoder.process());
           }));
  });
  return processes;
}

ledger::Process without_history(daemon::WatchedProcess& process) {
  return process.with_state([](const WatchedState& state) {
    const ledger::Process& record = state.decoder.process();
    std::vector<uint32_t> numbers(record.sites.size() - 1);
    std::iota(numbers.begin(), numbers.end(), 1);
    return excerpt(record, numbers, {});
  });
}

// `default_type` is that of a pprof profile, or empty for the HTML report.
HttpResponse live_report(Monitor& monitor, const HttpRequest& request,
                         std::string_view default_type) {
  const bool is_html = default_type.empty();
  if (!is_html && request.query.contains("seconds")) {
    return {400, "Profiles are cumulative; fetch two, and give pprof the first as -base.\n"};
  }
  const std::unique_lock turn(monitor.one_report,
                              std::chrono::system_clock::now() + std::chrono::seconds(20));
  if (!turn) return {503, "Other reports are being made.\n"};
  daemon::Processes processes = chosen_by(monitor, request);
  if (processes.empty() && request.query.contains("pid"))
    return {404, "No such process is connected.\n"};

  ledger::Ledger all;
  // Unlike a profile, it shows command lines and damaged bytes.
  server::Client asker;
  asker.uid = request.user;
  const auto is_hidden = [&](const auto& process) { return !asker.may_control(process->client()); };
  if (is_html && asker.uid && std::erase_if(processes, is_hidden) != 0) {
    all.warnings.emplace_back("Other users' processes are left out; root, or a token, sees them.");
  }
  for (const auto& process : processes) {
    ledger::Ledger one;
    one.processes.push_back(is_html ? process->snapshot() : without_history(*process));
    one.processes.front().pid = process->shown_pid();
    store_names(monitor.names.names_for(*process, one), one);
    all.processes.push_back(std::move(one.processes.front()));
    all.attachments.push_back(std::move(one.attachments.front()));
  }
  const ProfileOptions options;
  const Profile profile(all, load_names(all), monitor.names.rules(), options);
  const View view;
  const Report report(profile, view, {});
  Output out;
  if (is_html) {
    write_html(report, out);
    return {200, out.text(), "text/html; charset=utf-8"};
  }
  const uint64_t now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  write_pprof(weighted_stacks(report), profile, out, LivePprof{now, default_type});
  return {200, out.text(), "application/octet-stream"};
}

}  // namespace

HttpResponse web_page(Monitor& monitor, const HttpRequest& request) {
  if (request.path == "/healthz") return {200, "ok\n"};
  if (request.path == "/metrics") {
    // Half of what Prometheus waits by default.
    monitor.attributor.catch_up(monitor.roster.processes(), std::chrono::seconds(5));
    return {200, monitor.metrics.page(monitor.roster), "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (request.path == "/debug/pprof/allocs") return live_report(monitor, request, "alloc_space");
  if (request.path == "/debug/pprof/heap") return live_report(monitor, request, "inuse_space");
  if (request.path == "/") return live_report(monitor, request, "");
  return {404, "The pages are /, /metrics, /debug/pprof/allocs, /debug/pprof/heap and /healthz.\n"};
}

}  // namespace heapledger::analysis
