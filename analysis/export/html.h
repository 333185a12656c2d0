// One page that works offline. page.html, page.css and page.js draw it from the data written here.
#pragma once

#include "analysis/diff/diff_report.h"
#include "analysis/report/report.h"

namespace heapledger::analysis {

void write_html(const Report& report, Output& out);
void write_html(const DiffReport& report, Output& out);

}  // namespace heapledger::analysis
