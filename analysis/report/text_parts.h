// The passages that the text forms of a report and of a diff share, and that JUnit quotes.
#pragma once

#include <span>
#include <string>

#include "analysis/profile/gates.h"
#include "analysis/profile/peaks.h"
#include "analysis/profile/verdict.h"
#include "analysis/report/page.h"
#include "analysis/report/stack_text.h"

namespace heapledger::analysis {

void write_verdict(Page& page, const Verdict& verdict);
void write_notes(Page& page, std::span<const std::string> notes);
void write_gates(Page& page, std::span<const GateResult> gates);
void write_finding(Page& page, const FindingGroup& group, Detail detail);
void write_shortage(Page& page, const Profile& profile, const Shortage& shortage, const View& view);
void write_cause(Page& page, const Cause& cause, Detail detail);
void write_peak_owner(Page& page, const Peak& peak, const Total& owner, const std::string& amount,
                      Detail detail);

// "at the end", "at the peak, 40 ms into the run"
std::string moment_phrase(const Profile& profile);

// "Noticed at exit, 40 ms into the run; 3 times in all."
std::string finding_circumstances(const FindingGroup& group);

// "The damage starts with 41 42  |AB|"
std::string damage_sentence(const ledger::Finding& finding);

// "at offset 48, 24 bytes of app from make (main.c:3)"
std::string victim_phrase(const ProcessProfile& process, const wire::Victim& victim);

// "It happened 40 ms into the run; 3 times in all."
std::string shortage_circumstances(const Shortage& shortage);

// "; too short a run to tell growth", or empty.
std::string_view growth_remark(const Profile& profile);

// "./main 10: exited with 0 after 40 ms"
std::string run_description(const Profile& profile);

}  // namespace heapledger::analysis
