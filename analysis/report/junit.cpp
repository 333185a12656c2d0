#include "analysis/report/junit.h"

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/report/report.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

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

void write_test_case(const std::string& suite, const GateResult& gate, const BlamedTest& test,
                     Output& out) {
  constexpr size_t kMostParts = 3;
  const std::string message =
      gate.question == Question::kCorruption
          ? counted(test.amount, "finding")
          : format_bytes(test.amount) + (gate.question == Question::kLeaks ? " lost" : " gained");
  Output details;
  Page page(details, false);
  page.line({cat(test.name, ": ", message)});
  for (const BlamedTest::Part& part :
       std::span(test.parts).first(std::min(test.parts.size(), kMostParts))) {
    if (part.finding != nullptr) {
      write_finding(page, {part.process, part.finding, part.amount, 1}, Detail::kFolded);
      continue;
    }
    const Scopes& scopes = part.process->scope_table();
    const Stack stack = part.process->stack(part.site->where.stack);
    page.line({cat("  ", owner_label(scopes, part.site->scope, part.site->heap, false), ": ",
                   format_bytes(part.amount))});
    write_stack(page, scopes, stack, owner_of_bytes(stack), Detail::kFolded);
  }
  out << "    <testcase classname=\"" << markup_text(suite + "." + gate.name) << "\" name=\""
      << markup_text(test.name) << "\">\n      <failure message=\"" << message << "\">"
      << markup_text(details.text()) << "</failure>\n    </testcase>\n";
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
  size_t blamed = 0;
  for (const GateResult& gate : gates) blamed += gate.tests.size();
  const std::string counts = cat(
      " tests=\"", gates.size() + blamed, "\" failures=\"",
      std::ranges::count(gates, false, &GateResult::passed) - skipped + blamed, "\" errors=\"0\"");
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
      page.paragraph("", gate.message);  // GitLab shows only the body.
      if (gate.checked) {
        explain(gate, page);
      } else {
        write_notes(page, verdict.notes);
      }
      out << "      <failure message=\"" << markup_text(gate.message) << "\">"
          << markup_text(details.text()) << "</failure>\n";
    }
    out << "    </testcase>\n";
    for (const BlamedTest& test : gate.tests) write_test_case(suite, gate, test, out);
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
  std::string program =
      profile.processes().empty() ? "" : program_name(profile.ledger().processes[0]);
  std::ranges::replace(program, '.', '_');  // Jenkins takes what follows the last for the class.
  Verdict verdict = report.verdict;
  verdict.notes.push_back(versions_sentence(profile, report.summary));
  write_junit_suite(
      program.empty() ? "heapledger" : "heapledger." + program, verdict, gates,
      !report.gates.empty(),
      [&](const GateResult& gate, Page& page) { explain_failure(report, gate, page); }, out);
}

}  // namespace heapledger::analysis
