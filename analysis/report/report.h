// One run's report, and the formats in which it can be written.
#pragma once

#include <vector>

#include "analysis/base/output.h"
#include "analysis/profile/gates.h"
#include "analysis/profile/verdict.h"
#include "analysis/report/page.h"

namespace heapledger::analysis {

struct Report {
  Report(const Profile& source, const View& chosen_view, const Gates& chosen_gates)
      : profile(source),
        view(chosen_view),
        summary(summarize(profile, view)),
        verdict(verdict_on(profile, summary, view)),
        gates(check_gates(chosen_gates, profile, summary)) {}

  const Profile& profile;
  const View& view;
  Summary summary;
  Verdict verdict;
  std::vector<GateResult> gates;
};

void write_text(const Report& report, Page& page);
void write_json(const Report& report, Output& out);
void write_junit(const Report& report, Output& out);
// Short, for a vendor's issue.
void write_markdown(const Report& report, Output& out);
// As a block of code in Markdown.
void write_fenced(std::string_view text, Output& out);

// Rules that suppress every leak, growth and bad free that the report shows.
void write_suppressions(const Report& report, Output& out);

}  // namespace heapledger::analysis
