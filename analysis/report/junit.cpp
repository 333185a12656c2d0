#include "analysis/report/junit.h"

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/report/report.h"
#include "analysis/report/text_parts.h"

namespace heapledger::analysis {
namespace {

void explain_failure(const Report& report, const GateResult& gate, Page& page) {
  size_t room = report.view.top.value_or(kMostDetails);
  if (gate.question == Question::kCorruption) {
    const std::span findings(report.summary.findings);
    for (const FindingGroup& group : findings.first(std::min(room, findings.size()))) {
      write_finding(page, group, Detail::kFolded);
    }
    return;
  }
  for (const Cause& cause : report.summary.causes) {
    const bool is_relevant =
        gate.question == Question::kGrowth ? cause.concern == Concern::kGrowing
        : gate.question == Question::kLeaks
            ? cause.concern <= Concern::kLost && cause.lost.blocks != 0
            : cause.site->answers_to(report.profile.scopes().find(gate.budget.scope)) &&
                  gate.budget.covers(*cause.heap);
    if (!is_relevant || room == 0) continue;
    write_cause(page, cause, Detail::kFolded);
    --room;
  }
}

}  // namespace

void write_junit_suite(const std::string& suite, const Verdict& verdict,
                       std::span<const GateResult> gates, bool were_asked_for,
                       const std::function<void(const GateResult&, Page&)>& explain, Output& out) {
  // Most tests are too short to show growth, which is no failure unless growth is a gate.
  const auto is_skipped = [&](const GateResult& gate) {
    return !were_asked_for && !gate.checked && gate.question == Question::kGrowth;
  };
  const auto skipped = std::ranges::count_if(gates, is_skipped);
  const std::string counts =
      cat(" tests=\"", gates.size(), "\" failures=\"",
          std::ranges::count(gates, false, &GateResult::passed) - skipped, "\" errors=\"0\"");
  const std::string name = markup_text(suite);
  out << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"heapledger\"" << counts
      << ">\n";
  out << "  <testsuite name=\"" << name << "\"" << counts << cat(" skipped=\"", skipped, "\">\n");
  for (const GateResult& gate : gates) {
    out << "    <testcase classname=\"" << name << "\" name=\"" << markup_text(gate.name)
        << "\">\n";
    if (gate.passed) {
      out << "      <system-out>" << markup_text(gate.message) << "</system-out>\n";
    } else if (is_skipped(gate)) {
      out << "      <skipped message=\"" << markup_text(gate.message) << "\"/>\n";
    } else {
      Output details;
      Page page(details, false);
      if (gate.checked) {
        explain(gate, page);
      } else {
        page.paragraph("", gate.message);
        write_notes(page, verdict.notes);
      }
      out << "      <failure message=\"" << markup_text(gate.message) << "\">"
          << markup_text(details.text()) << "</failure>\n";
    }
    out << "    </testcase>\n";
  }
  out << "    <system-out>" << markup_text(verdict.text);
  for (const std::string& note : verdict.notes) out << "\n" << markup_text(note);
  out << "</system-out>\n  </testsuite>\n</testsuites>\n";
}

void write_junit(const Report& report, Output& out) {
  const Profile& profile = report.profile;
  const std::vector<GateResult> gates =
      report.gates.empty() ? check_gates({true, true, true}, profile, report.summary)
                           : report.gates;
  const std::string program =
      profile.processes().empty() ? "" : "." + program_name(profile.ledger().processes[0]);
  write_junit_suite(
      "heapledger" + program, report.verdict, gates, !report.gates.empty(),
      [&](const GateResult& gate, Page& page) { explain_failure(report, gate, page); }, out);
}

}  // namespace heapledger::analysis
