#include "analysis/live/live_page.h"

#include <algorithm>
#include <set>

#include "analysis/base/text.h"
#include "analysis/export/html.h"
#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/ledger_file.h"
#include "collector/ledger/privacy.h"

namespace heapledger::analysis {
namespace {

constexpr std::array<const char*, 4> kFilters = {"pid", "program", "service", "process"};

struct Listed {
  Glance glance;
  std::optional<LiveProcess> live;
};

// The running ones first. Also says whether other users have any.
std::vector<Listed> visible_processes(Monitor& monitor, const daemon::HttpRequest& request,
                                      Figures figures, bool& hides_some) {
  std::vector<Listed> all;
  std::set<uint64_t> running;
  const auto is_visible = [&](const server::Client& client) {
    const bool may_see = !request.asker || request.asker->may_control(client);
    hides_some |= !may_see;
    return may_see;
  };
  for (const LiveProcess& process : monitor.processes.connected()) {
    const server::Client& client = process.session().client();
    if (!is_visible(client)) continue;
    running.insert(client.stream);
    process.with_profile(figures, [&](const LiveView& view) {
      all.push_back({Glance::of(view, client), process});
    });
  }
  for (Glance& glance : monitor.departures.list()) {
    if (!running.contains(glance.client.stream) && is_visible(glance.client))
      all.push_back({std::move(glance), std::nullopt});
  }
  return all;
}

void write_live_fields(JsonWriter& json, std::span<const Listed> processes, std::string_view view,
                       const std::string& message, const std::string& address) {
  json.key("live").object([&] {
    json.field("view", view);
    json.field("message", message);
    json.field("address", printable(address));
    json.key("processes").array(processes, [&](const Listed& listed) {
      const Glance& process = listed.glance;
      json.object([&] {
        json.field("key", hex(process.client.stream, 16));
        json.field("pid", process.pid);
        json.field("program", printable(process.program));
        json.field("service", process.service);
        json.field("place", cat(process.client.host, process.client.host.empty() ? "" : " ",
                                printable(process.container)));
        json.field("outstanding", process.outstanding_bytes);
        json.field("resident", process.resident_bytes);
        json.field("growth", process.bytes_per_second == 0 && process.has_unknown_trend
                                 ? std::nullopt
                                 : std::optional(process.bytes_per_second));
        json.field("findings", process.findings);
        json.field("ending", printable(process.ending));
        json.field("endedWell", process.has_ended_well);
        json.field("silentMs",
                   (os::Clock::now() - process.last_heard) / std::chrono::milliseconds(1));
      });
    });
  });
}

// Returns the model, and the report's text.
std::pair<std::string, std::string> report_on(Monitor& monitor, std::span<const Listed> processes,
                                              const daemon::HttpRequest& request) {
  ledger::Ledger all;
  all.is_of_several_files = true;
  Names names;
  for (const auto& [glance, live] : processes) {
    if (live) {
      merge_names(names, monitor.names.names_for(live->session(), all.processes.emplace_back(
                                                                      live->session().snapshot())));
    } else if (absl::StatusOr<ledger::Ledger> saved = ledger::read_ledger(glance.ledger_path);
               saved.ok() && !saved->processes.empty()) {
      merge_names(names, load_names(*saved));
      all.processes.push_back(std::move(saved->processes.front()));
    } else {
      all.losses.push_back(cat("the ledger of process ", glance.pid, " is gone"));
      continue;
    }
    all.processes.back().pid = glance.pid;
    if (!request.query.contains("private")) remove_private_parts(all.processes.back());
  }
  ledger::sort_by_start(all.processes);
  const Profile profile(all, std::move(names), monitor.names.rules(), monitor.options);
  View view;
  if (request.query.contains("heap")) view.heap = request.query.at("heap");
  const Report report(profile, view, {});
  return {
      page_model(report,
                 [&](JsonWriter& json) { write_live_fields(json, processes, "report", "", ""); }),
      plain_text_of(report)};
}

}  // namespace

bool is_asked_for(const daemon::HttpRequest& request, const Glance& process) {
  const std::array values = {cat(process.pid), process.program, process.service,
                             hex(process.client.stream, 16)};
  for (size_t index = 0; index < kFilters.size(); ++index) {
    const auto wanted = request.query.find(kFilters[index]);
    if (wanted != request.query.end() && wanted->second != values[index]) return false;
  }
  return true;
}

daemon::HttpResponse live_page(Monitor& monitor, const daemon::HttpRequest& request) {
  std::vector<std::string> filters;
  for (const char* name : kFilters) {
    if (request.query.contains(name))
      filters.push_back(printable(cat(name, "=", request.query.at(name))));
  }
  const bool wants_report = !filters.empty() || request.query.contains("all");
  if (!monitor.options.suppressions.empty())
    monitor.name_workers.catch_up(monitor.processes.connected(), std::chrono::seconds(1));
  bool hides_some = false;
  const std::vector<Listed> all = visible_processes(
      monitor, request, wants_report ? Figures::kAmounts : Figures::kTrends, hides_some);
  std::vector<Listed> chosen;
  std::ranges::copy_if(all, std::back_inserter(chosen), [&](const Listed& listed) {
    return wants_report && is_asked_for(request, listed.glance);
  });
  // Beside those that run, only an ended one that has something to tell.
  if (!chosen.empty() && chosen.front().live)
    std::erase_if(chosen, [](const Listed& listed) { return listed.glance.has_ended_well; });

  std::string message = chosen.empty() && !filters.empty()
                            ? cat("No process matches ", join_words(filters), ".")
                            : "";
  if (hides_some) message += " Other users' processes are left out; root, or a token, sees them.";
  const auto [model, text] = chosen.empty()
                                 ? std::pair(page_model([&](JsonWriter& json) {
                                               write_live_fields(json, all, "processes", message,
                                                                 monitor.roster.address());
                                             }),
                                             message)
                                 : report_on(monitor, chosen, request);
  if (request.query.contains("model")) return {200, model, "application/octet-stream"};
  Output out;
  write_page(model, text, out);
  return {chosen.empty() && !filters.empty() ? 404 : 200, out.text(), "text/html; charset=utf-8"};
}

}  // namespace heapledger::analysis
