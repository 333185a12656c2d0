// The collector's page: its services and processes, or the report of some.
#pragma once

#include "analysis/live/monitor.h"

namespace heapledger::analysis {

// With ?model, only what the page needs to bring itself up to date.
daemon::HttpResponse live_page(Monitor& monitor, const daemon::HttpRequest& request);

// Whether the query's pid, program, service and process, as far as it has them, are these.
bool is_asked_for(const daemon::HttpRequest& request, const Glance& process);

}  // namespace heapledger::analysis
