#include "analysis/profile/verdict.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "analysis/base/text.h"
#include "analysis/profile/assurance.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "analysis/profile/shortages.h"

namespace heapledger::analysis {
namespace {

// "3,760 B in hwloc and 12 B in app"
std::string by_scope(const Profile& profile, const Summary& summary, auto&& bytes_of,
                     std::string_view unit) {
  std::vector<Total> rows = summary.scopes;
  std::erase_if(rows, [&](const Total& row) { return bytes_of(row) == 0; });
  std::ranges::stable_sort(rows, std::greater(), bytes_of);
  std::ranges::stable_partition(
      rows, [&](const Total& row) { return !is_told_by_pool(summary, row, bytes_of); });
  std::vector<std::string> parts;
  parts.reserve(rows.size());
  for (const Total& row : rows) {
    parts.push_back(cat(format_bytes(bytes_of(row)), unit, " in ",
                        owner_label(profile.scopes(), row.scope, row.heap, false),
                        row.service.empty() ? "" : " of ", row.service));
  }
  return first_few(parts, 2);
}

std::string findings_sentence(const Summary& summary) {
  std::map<wire::FindingKind, size_t> counts;
  for (const FindingGroup& group : summary.findings) ++counts[group.finding->record->facts.kind];
  const bool crashed = counts.erase(wire::FindingKind::kCrash) != 0;
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) {
    std::string name(finding_name(kind));
    std::ranges::replace(name, '_', ' ');
    const bool is_phrase = kind == wire::FindingKind::kUseAfterFree && count != 1;
    parts.push_back(is_phrase ? cat(count, " uses after free") : counted(count, name));
  }
  if (parts.empty()) return "The program crashed.";
  return cat("Heap errors: ", join_words(parts), crashed ? ", then a crash." : ".");
}

// Empty if there was a scan, if none was due, or if the process has said why itself.
std::string missing_scan_note(const ProcessProfile& process) {
  if (has_note(*process.record, wire::NoteKind::kNoScan)) return "";
  switch (process.coverage.gap_for(Question::kLeaks)) {
    case Gap::kNoScan:
      return process.record->is_joined_late || process.record->ending == wire::Ending::kDetached
                 ? "No leak scan ran. attach --leak-scan=on adds one, which also finds what holds "
                   "the blocks, but pauses the program."
                 : "No leak scan ran; heapledger snapshot --scan adds one.";
    case Gap::kEndLost:
      return "There is no final check or leak scan, because the end of the process is not "
             "recorded.";
    case Gap::kUnseenExit:
      return "There is no final check or leak scan, because the process did not tell of its exit: "
             "it "
             "made the system call itself, or gave up on a collector that did not read. Its last "
             "figures may be missing.";
    case Gap::kKilled:
    case Gap::kStillRunning:
      return cat("There is no final check or leak scan, because the process ",
                 ending_phrase(*process.record), ".");
    default:
      return "";
  }
}

std::string older_blocks_note(const ledger::Process& process) {
  if (!process.is_joined_late) return "";
  const uint64_t resident = process.moments.empty() ? 0 : process.moments.back().resident_bytes;
  std::string note =
      cat("Blocks from before the attach are unknown. With the allocator's free memory they took ",
          format_bytes(process.older_resident_bytes), " then");
  if (resident >= process.older_resident_bytes && resident != 0)
    note += cat(", which is ", 100 * process.older_resident_bytes / resident,
                "% of resident memory at the end");
  const uint64_t freed = process.heaps[wire::kMallocHeap].older_bytes_freed.value_or(0);
  return cat(note, freed >= (1 << 20)
                       ? cat("; ", format_bytes(freed), " of them were freed meanwhile.")
                       : ".");
}

std::string limit_note(const ledger::Process& process) {
  const ledger::MemoryLimit& limit = process.outside.limit;
  if (limit.bytes == 0 || limit.used_bytes < limit.bytes / 10 * 7 || was_killed_for_memory(process))
    return "";
  return cat("The cgroup uses ", format_bytes(limit.used_bytes), " of its limit of ",
             format_bytes(limit.bytes), ".");
}

// Of the last such process. Empty if there is none.
std::string memory_kill_sentence(const Profile& profile) {
  const ProcessProfile* last = nullptr;
  size_t count = 0;
  for (const ProcessProfile& process : profile.processes()) {
    if (!was_killed_for_memory(*process.record)) continue;
    last = &process;
    ++count;
  }
  if (last == nullptr) return "";
  std::vector<std::string> owners;
  for (const Total& row : last->scopes) {
    const uint64_t bytes = row.resident().value_or(row.outstanding.bytes);
    if (bytes != 0 && !row.heap->device && bytes >= last->main_heap().outstanding.bytes / 50)
      owners.push_back(cat(format_bytes(bytes), " in ", row_label(profile.scopes(), row)));
  }
  const uint64_t limit = last->record->outside.limit.bytes;
  return cat(last->is_alone ? "The program" : last->label(), " ", ending_phrase(*last->record),
             limit == 0 ? "" : ", at a limit of " + format_bytes(limit),
             count == 1 ? "" : cat(", after ", counted(count - 1, "other process")),
             owners.empty() || last->moment ? "" : "; it last held " + first_few(owners, 3), ".");
}

// Only where it may hide an owner, or keep a suppression from matching.
std::string cut_stacks_note(const ProcessProfile& process) {
  const bool matters = process.coverage.ownerless_stacks != 0 ||
                       std::ranges::any_of(process.sites, [](const Site& site) {
                         return site.is_cut_off &&
                                (site.counted(kSurelyLost).blocks != 0 || site.counts_as_growing());
                       });
  return matters ? cat("Some stacks are cut off after ",
                       counted(process.record->max_frames, "frame"), "; --max-frames records more.")
                 : "";
}

// By their sizes: a float, and a list, a dict, its keys or a short tuple.
std::string reused_objects_note(const ProcessProfile& process) {
  const bool matters = std::ranges::any_of(process.sites, [](const Site& site) {
    const Amount held = site.counts_as_growing() ? site.growth.peak : site.counted(kSurelyLost);
    if (held.blocks == 0 || site.heap->name != wire::kPymallocHeap) return false;
    const uint64_t size = held.bytes / held.blocks;
    return held.bytes % held.blocks == 0 && size % 8 == 0 &&
           (size == 24 || (size >= 48 && size <= 200));
  });
  return matters ? "Python hands a freed float, tuple, list or dict to the next line that needs "
                   "one, so "
                   "the line shown for those may only be the first that used the block."
                 : "";
}

std::string unread_memory_note(const ProcessProfile& process) {
  const auto has = [&](auto is_such) { return std::ranges::any_of(process.heaps, is_such); };
  const bool has_managed = has([](const HeapTotal& total) {
    return total.heap->name == wire::kManagedHeap && total.outstanding.blocks != 0;
  });
  const bool matters = has([&](const HeapTotal& total) {
    return total.lost.blocks != 0 && (total.heap->device || has_managed);
  });
  return matters ? "The leak scan does not read managed or device memory. A block whose only "
                   "pointer lies there is called lost."
                 : "";
}

void add_process_notes(const Profile& profile, std::vector<std::string>& notes) {
  struct Source {
    size_t order;
    size_t count;
    const ProcessProfile* first;
  };
  std::map<std::string, Source> sources;
  std::vector<std::string> texts;
  for (const ProcessProfile& process : profile.processes()) {
    const auto add = [&](const std::string& text) {
      if (text.empty()) return;
      const auto [source, is_new] = sources.try_emplace(text, Source{texts.size(), 0, &process});
      if (is_new) texts.push_back(text);
      ++source->second.count;
    };
    add(limit_note(*process.record));
    add(older_blocks_note(*process.record));
    add(sampling_note(*process.record));
    for (const ledger::Note& note : process.record->notes) add(note.text);
    for (const HeapTotal& total : process.heaps) {
      if (total.record->coverage != wire::Coverage::kPartial) continue;
      add(!total.heap->is_measured
              ? cat("Only some blocks of the ", total.heap->title(), " were seen.")
              : "NVML gave no figure, so CUDA's contexts, modules and graphs are not counted.");
    }
    add(unread_memory_note(process));
    add(missing_scan_note(process));
    add(cut_stacks_note(process));
    add(reused_objects_note(process));
  }
  for (const auto& [text, source] : sources) {
    if (profile.processes().size() == 1) break;
    texts[source.order] +=
        cat(" (", source.first->name(), ", pid ", source.first->record->pid,
            source.count == 1 ? "" : cat(", and ", source.count - 1, " more"), ")");
  }
  notes.insert(notes.end(), texts.begin(), texts.end());
}

void add_file_notes(const Profile& profile, std::vector<std::string>& notes) {
  std::vector<std::string> missing;
  std::vector<std::string> different;
  for (const auto& [key, module] : profile.frames().modules()) {
    // The vDSO has no path.
    if (module.names->addresses.empty() || module.file->path.find('/') == std::string::npos)
      continue;
    if (module.names->state == FileState::kMissing) missing.push_back(module.file->path);
    if (module.names->state == FileState::kOtherBuild) different.push_back(module.file->path);
  }
  constexpr std::string_view kRemedy = " --sysroot or --debug-dir can supply the right files.";
  if (!different.empty()) {
    notes.push_back(cat("Frames lack names where the file is not the build that was recorded: ",
                        first_few(different, 3), ".", kRemedy));
  }
  if (!missing.empty()) {
    notes.push_back(cat("Frames lack names where the file was not found: ", first_few(missing, 3),
                        ".", kRemedy));
  }
}

void add_excess_notes(const Profile& profile, std::vector<std::string>& notes) {
  const auto add = [&](const Suppression& rule, uint64_t excess, bool is_count) {
    if (excess == 0) return;
    notes.push_back(cat(base_name(rule.file), ":", rule.line, " does not cover the ",
                        is_count ? counted(excess, "finding") : format_bytes(excess),
                        " that a process has: ", rule.name));
  };
  for (const SuppressionUse& use : profile.suppression_uses())
    add(*use.rule, use.excess, use.rule->kind == Suppression::Kind::kFreeStack);
  for (const BaselineUse& use : profile.baseline().uses())
    add(use.entry->rule, use.excess, use.entry->cause.is_finding());
}

class VerdictWriter {
 public:
  VerdictWriter(const Profile& profile, const Summary& summary)
      : profile_(profile), summary_(summary) {}

  void write(Verdict& verdict) {
    say_what_is_wrong();
    const bool is_bad = !sentences_.empty();
    const std::vector<std::string> gaps = gaps_in(profile_);
    if (!is_anything_recorded(profile_)) {
      const std::vector<std::string>& losses = profile_.ledger().losses;
      doubt("Nothing was recorded.");
      if (!losses.empty()) doubt(cat("Incomplete: ", join_words(losses), "."));
    } else if (!gaps.empty()) {
      doubt(cat("Incomplete: ", join_words(gaps), "."));
    } else {
      weigh_growth();
      say_what_is_absent();
      weigh_corruption_and_leaks();
    }
    verdict.health = is_bad                             ? Health::kBad
                     : doubts_.empty() && !is_sampled() ? Health::kClean
                                                        : Health::kUncertain;
    sentences_.insert(sentences_.end(), doubts_.begin(), doubts_.end());
    if (verdict.health == Health::kClean) say_what_is_kept();
    verdict.text = absl::StrJoin(sentences_, " ");
  }

 private:
  void doubt(std::string sentence) {
    sentence[0] = absl::ascii_toupper(sentence[0]);
    doubts_.push_back(std::move(sentence));
  }

  [[nodiscard]] std::string where(auto&& bytes_of, std::string_view unit = "") const {
    return by_scope(profile_, summary_, bytes_of, unit);
  }

  [[nodiscard]] bool is_sampled() const {
    return std::ranges::any_of(profile_.processes(), [](const ProcessProfile& process) {
      return process.coverage.is_sampled;
    });
  }

  void say_what_is_wrong() {
    if (std::string kill = memory_kill_sentence(profile_); !kill.empty())
      sentences_.push_back(std::move(kill));
    if (!summary_.shortages.empty())
      sentences_.push_back(shortage_headline(summary_.shortages.front()) + ".");
    if (!summary_.findings.empty()) sentences_.push_back(findings_sentence(summary_));
    const std::string growing = where([](const Total& row) { return row.bytes_per_second; }, "/s");
    grows_ = !growing.empty();
    if (grows_) sentences_.push_back(cat("Memory grows by ", growing, "."));
    for (const GrowingPart& part : summary_.growing_parts) {
      const std::string sentence =
          cat("Resident memory grows by ", format_bytes(part.growth.bytes_per_second), "/s in ",
              part.part == Part::kTool ? "heapledger's own tables"
                                       : label_of(part.part, *part.process->record),
              part.part == Part::kAllocator ? " (fragmentation)." : ".");
      (part.is_counted ? sentences_ : doubts_).push_back(sentence);
      grows_ = true;
    }
    const std::string lost = where([](const Total& row) { return row.lost.bytes; });
    loses_ =
        std::ranges::any_of(summary_.scopes, [](const Total& row) { return row.lost.blocks != 0; });
    if (loses_)
      sentences_.push_back(cat("Lost: ", lost.empty() ? "only blocks of size 0" : lost, "."));
  }

  void weigh_growth() {
    if (grows_ || is_too_short_for_growth(profile_)) return;
    if (!assurance_of(profile_, Question::kGrowth).holds()) return doubt("Growth was not checked.");
    const std::string rising = where([](const Total& row) { return row.doubtful_bytes; });
    if (!rising.empty() && total_of(profile_, &Coverage::replacing_bytes) != 0) {
      doubt(cat("A rise of ", rising,
                " may only replace blocks from before the attach, since memory as a whole did not "
                "follow."));
    } else if (!rising.empty()) {
      const bool lacks_samples = total_of(profile_, &Coverage::few_samples_bytes) != 0;
      doubt(cat(lacks_samples ? "Too few samples" : "Too early", " to tell whether a rise of ",
                rising, " is growth", lacks_samples ? "" : "; " + time_to_judge(profile_), "."));
    }
    const std::string missable = missable_growth(profile_);
    if (!missable.empty()) doubt(missable + ".");
    uint64_t unexplained = 0;
    for (const ProcessProfile& process : profile_.processes()) {
      unexplained = std::max(unexplained, unexplained_rise(*process.record));
    }
    if (unexplained != 0) {
      doubt(cat("Resident memory rose by ", format_bytes(unexplained),
                " outside the malloc heap, and its parts were not measured."));
    }
    rules_out_growth_ = rising.empty() && missable.empty() && unexplained == 0;
  }

  void say_what_is_absent() {
    std::vector<std::string> absent;
    const bool denies_findings =
        summary_.findings.empty() && assurance_of(profile_, Question::kCorruption).holds();
    if (denies_findings) absent.emplace_back("no corruption");
    if (rules_out_growth_) absent.emplace_back("no growth");
    if (!loses_ && assurance_of(profile_, Question::kLeaks).holds()) absent.emplace_back("no leak");
    if (absent.empty()) return;
    const bool denies_bytes = absent.size() > (denies_findings ? 1 : 0);
    const bool suppressed =
        std::ranges::any_of(profile_.suppression_uses(), [&](const SuppressionUse& use) {
          return (denies_findings && use.findings != 0) || (denies_bytes && use.sites != 0);
        });
    const bool uses_baseline =
        std::ranges::any_of(profile_.baseline().uses(), &BaselineUse::is_used);
    sentences_.push_back(cat("Found ", join_words(absent),
                             is_sampled() ? " among the sampled blocks" : "",
                             is_joined_late(profile_) ? " since the attach" : "",
                             suppressed      ? " beyond what is suppressed."
                             : uses_baseline ? " beyond the baseline."
                                             : "."));
  }

  // In a run without gaps, only a process that still runs has had no final sweep.
  void weigh_corruption_and_leaks() {
    if (summary_.findings.empty() && assurance_of(profile_, Question::kCorruption).unchecked != 0) {
      doubt(is_joined_late(profile_)
                ? "Older blocks are unknown, and corruption was not checked."
                : "No heap error has shown so far; the full check comes at exit.");
    }
    const Assurance leaks = assurance_of(profile_, Question::kLeaks);
    if (leaks.unchecked == 0) return;
    doubt(cat("Leaks were not checked",
              leaks.checked == 0 ? "" : " in " + counted(leaks.unchecked, "process"), "."));
  }

  void say_what_is_kept() {
    if (profile_.at().kind != MomentChoice::Kind::kEnd) return;
    const std::string kept = where(
        [](const Total& row) { return row.scope == kSystemScope ? 0 : row.unsuppressed().bytes; });
    if (!kept.empty()) sentences_.push_back(cat("Kept: ", kept, "."));
  }

  const Profile& profile_;
  const Summary& summary_;
  std::vector<std::string> sentences_;
  std::vector<std::string> doubts_;  // They follow the others.
  bool grows_ = false;
  bool loses_ = false;
  bool rules_out_growth_ = false;
};

}  // namespace

Verdict verdict_on(const Profile& profile, const Summary& summary, const View& view) {
  Verdict verdict;
  verdict.notes = profile.ledger().warnings;
  add_process_notes(profile, verdict.notes);
  add_excess_notes(profile, verdict.notes);
  add_file_notes(profile, verdict.notes);
  for (const std::string& name : view.scopes) {
    if (!profile.scopes().find(name))
      verdict.notes.push_back(cat("No scope of this run is called ", name, "."));
  }
  if (std::ranges::none_of(profile.heaps(), [&](const Heap& heap) { return view.shows(heap); }) &&
      !view.heap.empty()) {
    verdict.notes.push_back(cat("No heap of this run is called ", view.heap, "."));
  }
  VerdictWriter(profile, summary).write(verdict);
  return verdict;
}

}  // namespace heapledger::analysis
