#include "analysis/report/text_parts.h"

#include <algorithm>
#include <set>

#include "analysis/base/text.h"
#include "analysis/profile/holders.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "analysis/profile/shortages.h"
#include "analysis/report/finding_words.h"

namespace heapledger::analysis {
namespace {

constexpr const char* kMeasuredHeapWords =
    "what NVML counts and no call shows: contexts, modules, graphs and the reserve of pools";

// ", in 3 processes", or which one where there are several.
std::string whereabouts(const ProcessProfile& process, size_t process_count) {
  if (process.is_alone) return "";
  if (process_count > 1) {
    return cat(", in ", process.name(), " and ", counted(process_count - 1, "other process"));
  }
  return ", in " + process.label();
}

void write_victims(Page& page, const FindingGroup& group, Detail detail) {
  const ledger::Finding& record = *group.finding->record;
  const size_t count = std::max<size_t>(record.facts.victim_count, record.victims.size());
  if (count == 0) return;
  page.line(
      {cat("    It ran into ", counted(count, "other block"), record.victims.empty() ? "" : ":")});
  const size_t listed =
      std::min<size_t>(record.victims.size(), detail == Detail::kWhole ? SIZE_MAX : 3);
  for (const wire::Victim& victim : std::span(record.victims).first(listed))
    page.line({"      ", victim_phrase(*group.process, victim)});
  if (listed != 0 && listed < count)
    page.line({{cat("      ... and ", count - listed, " more"), Style::kDim}});
}

// What else there is to say about a cause's bytes.
std::string qualities(const Cause& cause) {
  const Amount lost = cause.lost;
  const Amount indirect = cause.indirectly_lost;
  if (cause.concern == Concern::kGrowing) {
    if (cause.site->grows_within) return "; its pages are filling";
    if (lost.blocks != 0) return cat("; ", format_bytes(lost.bytes), " of it lost");
    const bool was_freed =
        cause.site->timeline.back().outstanding.bytes * 2 < cause.site->growth.peak.bytes;
    return was_freed ? "; freed only at the end" : "";
  }
  if (cause.concern == Concern::kLost && indirect.blocks != 0) {
    return indirect == lost ? "; held only by other lost blocks"
                            : cat("; ", format_bytes(indirect.bytes), " of it indirectly");
  }
  return cause.is_start_up ? "; from before main" : "";
}

std::string cause_headline(const Cause& cause) {
  const std::string amount =
      cat(format_bytes(cause.amount.bytes), plus_minus(cause.variance_in(cause.amount)), " in ",
          counted(cause.amount.blocks, "block"));
  return cat(
      owner_label(cause.process->scope_table(), cause.scope, cause.heap, cause.site->inferred),
      ": ",
      cause.concern == Concern::kGrowing ? cat(format_bytes(cause.bytes_per_second), "/s, up to ")
                                         : "",
      amount);
}

// The end of a sentence that says when and where something happened, and how often.
std::string occasion(uint64_t time_us, std::string_view where, uint64_t count) {
  return cat(format_seconds(time_us), " into the run", where,
             count > 1 ? cat("; ", format_count(count), " times in all") : "", ".");
}

}  // namespace

void write_verdict(Page& page, const Verdict& verdict) {
  const Style style = verdict.health == Health::kBad     ? Style::kBad
                      : verdict.health == Health::kClean ? Style::kGood
                                                         : Style::kWarning;
  page.paragraph("heapledger: ", {verdict.text, style});
}

void write_notes(Page& page, std::span<const std::string> notes) {
  constexpr size_t kMostNotes = 8;
  for (const std::string& note : notes.first(std::min(notes.size(), kMostNotes)))
    page.paragraph("Note: ", note);
  if (notes.size() > kMostNotes)
    page.line({cat("--format json has ", counted(notes.size() - kMostNotes, "more note"), ".")});
}

void write_gates(Page& page, std::span<const GateResult> gates) {
  if (!gates.empty()) page.heading({"Gates", Style::kBold});
  for (const GateResult& gate : gates) {
    page.line({gate.passed ? Text("  passed  ", Style::kGood) : Text("  FAILED  ", Style::kBad),
               cat(gate.name, ": ", gate.message)});
  }
}

std::string damage_sentence(const ledger::Finding& finding) {
  std::string numbers;
  std::string letters;
  for (const char byte : finding.damaged_bytes.substr(0, 16)) {
    numbers += hex(static_cast<uint8_t>(byte), 2) + " ";
    letters += byte >= ' ' && byte <= '~' ? byte : '.';
  }
  return cat("The damage starts with ", numbers, " |", letters, "|");
}

std::string victim_phrase(const ProcessProfile& process, const wire::Victim& victim) {
  const Stack stack = process.stack(victim.allocated_stack);
  const Owner owner = owner_of_bytes(stack);
  return cat("at offset ", victim.distance, ", ",
             stack.empty() ? "one whose header it destroyed"
                           : cat(counted(victim.size, "byte"), " of ",
                                 process.scope_table()[owner.scope].name, " from ",
                                 frame_label(*stack[owner.frame])));
}

std::string finding_circumstances(const FindingGroup& group) {
  const wire::Finding& facts = group.finding->record->facts;
  const std::string_view noticed = noticed_phrase(facts);
  return cat(
      noticed.empty() ? "It happened" : cat("Noticed ", noticed, ","), " ",
      occasion(facts.time_us, whereabouts(*group.process, group.process_count), group.count));
}

void write_finding(Page& page, const FindingGroup& group, Detail detail) {
  const ledger::Finding& record = *group.finding->record;
  const wire::Finding& facts = record.facts;
  const Scopes& scopes = group.process->scope_table();
  page.paragraph("  ", {finding_headline(record), Style::kBad});
  page.paragraph("    ", finding_circumstances(group));
  if (!record.damaged_bytes.empty()) page.line({"    ", damage_sentence(record)});
  for (const FindingStack& part : finding_stacks(facts)) {
    const bool is_aside = part.key == "noticed_in";
    if (is_aside && facts.accessed_stack != 0 && detail != Detail::kWhole) continue;
    const Stack stack = group.process->stack(part.node);
    const Owner owner = part.allocates ? owner_of_bytes(stack) : owner_of_code(stack);
    page.line({cat("    ", part.label, " "),
               {owner_label(scopes, owner.scope, owner.inferred), Style::kBold},
               part.allocates ? cat(" with ", entry_name(facts.allocated.entry)) : ""});
    write_stack(page, scopes, stack, owner,
                is_aside && detail != Detail::kWhole ? Detail::kBrief : detail);
    if (part.allocates) write_thread_origin(page, *group.process, facts.allocated, detail);
  }
  write_victims(page, group, detail);
  const std::string command = guard_command(*group.process, *group.finding);
  if (command.empty()) return;
  page.line(
      {"    To stop at the instruction that did it, run again with --pinpoint, or guard this "
       "site:"});
  page.line({"      ", {command, Style::kBold}});
}

std::string shortage_circumstances(const Shortage& shortage) {
  const wire::Shortage& record = *shortage.record;
  return cat("It happened ",
             occasion(record.time_us, whereabouts(*shortage.process, 1), record.count));
}

void write_shortage(Page& page, const Profile& profile, const Shortage& shortage,
                    const View& view) {
  page.paragraph("  ", {shortage_headline(shortage), Style::kBad});
  page.paragraph("    ", shortage_circumstances(shortage));
  const Stack stack = shortage.process->stack(shortage.record->request.stack);
  const Owner asker = owner_of_bytes(stack);
  page.line({"    Asked for by ",
             {owner_label(profile.scopes(), asker.scope, asker.inferred), Style::kBold}});
  write_stack(page, profile.scopes(), stack, asker, detail_in(view, Detail::kFolded));
  const std::vector<Peak> heaps = heaps_during(profile, shortage);
  for (const Peak& heap : heaps) page.paragraph("    ", held_then_sentence(heap));
  const std::vector<ShortageOwner> owners = largest_owners(heaps);
  for (const auto& [heap, owner] :
       std::span(owners).first(std::min(owners.size(), view.limit(3)))) {
    write_peak_owner(
        page, *heap, *owner,
        cat(format_bytes(owner->outstanding.bytes), plus_minus(owner->outstanding_variance), " in ",
            counted(owner->outstanding.blocks, "block"), " then"),
        detail_in(view, Detail::kBrief));
  }
}

void write_cause(Page& page, const Cause& cause, Detail detail) {
  const Site& site = *cause.site;
  std::string rest = cause.site_count > cause.process_count
                         ? cat(" from ", counted(cause.site_count, "site"))
                         : "";
  rest += whereabouts(*cause.process, cause.process_count) + qualities(cause);
  if (site.pool != nullptr) rest += cat("; chunks of ", site.pool->name);
  if (detail == Detail::kWhole)
    rest += cat("; site ", hex(site.id, 16), ", trend ", trend_name(site.growth.trend));
  page.line({"  ", {cause_headline(cause), Style::kBold}, rest});
  if (site.heap->is_measured) return page.paragraph("    ", kMeasuredHeapWords);
  const Stack stack = cause.process->stack(site.where.stack);
  write_stack(page, cause.process->scope_table(), stack, owner_of_bytes(stack), detail);
  if (detail != Detail::kBrief || user_frame(stack) == nullptr) {
    write_thread_origin(page, *cause.process, site.where, detail);
  }
  if (const std::string gains = gained_during_phrase(cause.gains); !gains.empty())
    page.paragraph("    ", {gains});
  if (cause.concern != Concern::kGrowing && cause.concern != Concern::kKept) return;
  const std::string holders = held_by_phrase(*cause.process, site);
  if (!holders.empty()) page.paragraph("    ", {holders});
}

void write_peak_owner(Page& page, const Peak& peak, const Total& owner, const std::string& amount,
                      Detail detail) {
  const ProcessProfile& process = *peak.process;
  const Site& site = *owner.site;
  const Scopes& scopes = process.scope_table();
  page.line(
      {"  ",
       {cat(owner_label(scopes, site.scope, site.heap, site.inferred), ": ", amount), Style::kBold},
       site.pool != nullptr ? cat("; chunks of ", site.pool->name) : ""});
  if (site.heap->is_measured) return page.paragraph("    ", kMeasuredHeapWords);
  const Stack stack = process.stack(site.where.stack);
  write_stack(page, scopes, stack, owner_of_bytes(stack), detail);
}

std::string moment_phrase(const Profile& profile) {
  const MomentChoice& at = profile.at();
  if (at.kind == MomentChoice::Kind::kEnd) return "at the end";
  if (at.kind == MomentChoice::Kind::kTime) return "at " + format_seconds(at.time_us);
  if (!at.mark.empty())
    return cat("at the mark \"", truncated(at.mark, 40), "\", ", format_seconds(at.time_us),
               " into the run");
  const std::vector<ProcessProfile>& processes = profile.processes();
  if (processes.size() != 1 || processes[0].moment.value_or(kNoMoment) == kNoMoment)
    return "at each process's peak";
  const ProcessProfile& only = processes[0];
  return cat("at the peak, ", format_seconds(only.record->moments[*only.moment].time_us),
             " into the run");
}

std::string_view growth_remark(const Profile& profile) {
  return is_too_short_for_growth(profile) ? "; too short a run to tell growth" : "";
}

std::string run_description(const Profile& profile) {
  if (profile.processes().empty()) return "";
  if (profile.ledger().is_of_several_files && !profile.processes().front().service.empty()) {
    std::set<std::string_view> services;
    for (const ProcessProfile& process : profile.processes()) services.insert(process.service);
    return cat(counted(profile.processes().size(), "process"), " of ",
               counted(services.size(), "service"), "; --service NAME chooses one");
  }
  const ledger::Process& first = profile.ledger().processes.front();
  const ledger::Process* last_image = &first;
  uint64_t duration_us = 0;
  size_t others = 0;
  for (const ledger::Process& process : profile.ledger().processes) {
    if (process.pid != first.pid) {
      ++others;
    } else if (last_image == &process || last_image->ending == wire::Ending::kExec) {
      last_image = &process;
      duration_us += process.moments.empty() ? 0 : process.moments.back().time_us;
    }
  }
  // The time is that of the last update, which such an ending lacks.
  const Gap end = profile.processes()[last_image - &first].coverage.last_amounts;
  const bool is_exact = end != Gap::kUnseenExit && end != Gap::kKilled;
  std::vector<std::string> command = first.command;
  if (!command.empty() && command[0].size() > 32) command[0] = program_name(first);
  return cat(truncated(shell_command(command), 120), " ", ending_phrase(*last_image),
             duration_us == 0
                 ? ""
                 : cat(" after ", is_exact ? "" : "at least ", format_seconds(duration_us)),
             others == 0 ? "" : cat(", with ", counted(others, "other process")));
}

}  // namespace heapledger::analysis
