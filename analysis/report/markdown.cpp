#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"
#include "analysis/report/report.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

// Also keeps a tracker from taking @name and #12 for its own.
std::string markdown_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~$!").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter == '@' || letter == '#' ? cat(std::string(1, letter), "&#8203;")
                                              : std::string(1, letter);
  }
  return escaped;
}

std::string reproducing_command(const Profile& profile) {
  const ledger::Process& first = profile.ledger().processes.front();
  const std::string mode =
      first.mode == wire::Mode::kFull ? "" : cat(" --mode=", mode_name(first.mode));
  if (first.is_joined_late) return cat("heapledger attach", mode, " --pid PID");
  return cat("heapledger run", mode, " -- ", shell_command(first.command));
}

void write_evidence(const Report& report, Page& page) {
  size_t room = report.view.limit(3);
  for (const FindingGroup& group : report.summary.findings) {
    if (room == 0) return;
    --room;
    write_finding(page, group, Detail::kFolded);
  }
  const bool is_bad = report.verdict.health == Health::kBad && !report.view.is_narrowed();
  std::optional<Concern> last;
  for (const Cause& cause : report.summary.causes) {
    if (room == 0 || cause.concern > (is_bad ? Concern::kLost : Concern::kKept)) return;
    if (cause.scope == kSystemScope) continue;
    --room;
    if (std::exchange(last, cause.concern) != cause.concern)
      page.line({std::array{"Growing", "Lost", "Possibly lost",
                            "Outstanding"}[static_cast<size_t>(cause.concern)]});
    write_cause(page, cause, Detail::kFolded);
  }
}

}  // namespace

void write_fenced(std::string_view text, Output& out) {
  if (text.empty()) return;
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  out << "\n" << fence << "\n" << text << fence << "\n";
}

void write_markdown(const Report& report, Output& out) {
  const Profile& profile = report.profile;
  out << "**" << markdown_text(report.verdict.text) << "**\n";
  Output evidence;
  Page page(evidence, /*colour=*/false);
  write_evidence(report, page);
  write_fenced(evidence.text(), out);
  out << "\n";
  for (const BlamedLibrary& library : blamed_libraries(report.summary))
    out << "- " << markdown_text(library.text()) << "\n";
  out << "- " << markdown_text(platform_of(profile).text()) << "\n";
  const std::span notes(report.verdict.notes);
  for (const std::string& note : notes.first(std::min<size_t>(notes.size(), 3)))
    out << "- " << markdown_text(note) << "\n";
  if (profile.processes().empty()) return;
  out << "\nTo reproduce, with no rebuild:\n";
  write_fenced(reproducing_command(profile) + "\n", out);
}

}  // namespace heapledger::analysis
