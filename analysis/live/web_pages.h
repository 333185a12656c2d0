#pragma once

#include "analysis/live/monitor.h"

namespace heapledger::analysis {

// The routes of --http. docs/production.md lists them.
daemon::HttpResponse web_page(Monitor& monitor, const daemon::HttpRequest& request);

}  // namespace heapledger::analysis
