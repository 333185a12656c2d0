#include <algorithm>
#include <map>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/base/text_file.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "analysis/report/report.h"
#include "analysis/report/resident_text.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

std::string bytes_or_nothing(const Amount& amount) {
  return amount.blocks == 0 ? "" : format_bytes(amount.bytes);
}

class TextReport {
 public:
  TextReport(const Report& report, Page& page)
      : report_(report), profile_(report.profile), view_(report.view), page_(page) {}

  void write() {
    write_verdict(page_, report_.verdict);
    write_run();
    write_notes(page_, report_.verdict.notes);
    write_shortages();
    write_findings();
    write_heaps();
    write_scopes();
    write_marks();
    write_programs();
    write_causes(Concern::kGrowing, {"Growing", Style::kBad}, 3);
    write_causes(Concern::kLost, {"Lost", Style::kBad}, 4);
    write_causes(Concern::kPossiblyLost,
                 {"Possibly lost: only pointers into their middle remain", Style::kWarning}, 2);
    write_causes(Concern::kKept, {kept_title(), Style::kBold},
                 report_.verdict.health == Health::kBad ? 2 : 4);
    write_causes(Concern::kFreed, {"Allocated and freed again", Style::kBold}, 0);
    write_peaks();
    write_pools();
    write_resident_memory(page_, report_);
    page_.paragraph("", {versions_sentence(profile_, report_.summary), Style::kDim});
    write_suppression_uses();
    write_gates(page_, report_.gates);
  }

 private:
  [[nodiscard]] std::string kept_title() const {
    const bool is_classified =
        std::ranges::all_of(profile_.processes(), [](const ProcessProfile& process) {
          return process.is_classified(*process.main_heap().heap) ||
                 process.coverage.scan == Gap::kReplaced;
        });
    return is_classified && profile_.at().kind == MomentChoice::Kind::kEnd
               ? "Kept until the end"
               : "Outstanding " + moment_phrase(profile_);
  }

  void write_run() {
    if (profile_.processes().empty()) return;
    uint64_t allocations = 0;
    uint64_t peak = 0;
    for (const ProcessProfile& process : profile_.processes()) {
      allocations += process.main_heap().allocated.blocks;
      peak = std::max(peak, process.main_heap().record->peak.bytes);
    }
    page_.paragraph("", {run_description(profile_) + ".", Style::kDim});
    if (allocations == 0) return;
    const bool is_estimate = std::ranges::any_of(profile_.ledger().processes, is_sampled);
    page_.line({{cat(is_estimate ? "About " : "", counted(allocations, "allocation"),
                     ", peak heap ", format_bytes(peak), growth_remark(profile_), "."),
                 Style::kDim}});
  }

  void write_shortages() {
    const std::span all(report_.summary.shortages);
    const size_t shown = std::min(all.size(), view_.all_sites ? SIZE_MAX : 1);
    for (const Shortage& shortage : all.first(shown)) {
      page_.line();
      write_shortage(page_, profile_, shortage, view_);
    }
    if (shown == all.size()) return;
    page_.line({{cat("  Earlier requests failed at ", counted(all.size() - shown, "other place"),
                     " (--all-sites)."),
                 Style::kDim}});
  }

  void write_findings() {
    const std::vector<FindingGroup>& findings = report_.summary.findings;
    const size_t shown = std::min(findings.size(), view_.limit(4));
    for (size_t index = 0; index < findings.size(); ++index) {
      // The crash comes last, and nobody wants it left out.
      const bool is_crash =
          findings[index].finding->record->facts.kind == wire::FindingKind::kCrash;
      if (index >= shown && !(is_crash && index + 1 == findings.size())) continue;
      page_.line();
      write_finding(page_, findings[index], detail_in(view_, Detail::kFolded));
    }
    if (shown < findings.size()) {
      page_.heading({cat("  There are ", format_count(findings.size()),
                         " findings in all; --top N shows more."),
                     Style::kDim});
    }
  }

  // The standard heaps alone need no table: the scopes name them.
  void write_heaps() {
    std::vector<Row> rows = {{"Heap", "Within", "Outstanding", "Blocks", "Peak", "Allocated"}};
    bool has_further = false;
    for (const Total& row : report_.summary.heaps) {
      if (row.allocated.blocks == 0) continue;
      const Heap& heap = *row.heap;
      has_further |= !heap.is_standard();
      rows.push_back(
          {truncated(heap.name, 40) + (heap.device ? cat(", device ", *heap.device) : ""),
           truncated(heap.within, 20), format_bytes(row.outstanding.bytes),
           format_count(row.outstanding.blocks), format_bytes(row.peak.bytes),
           format_bytes(row.allocated.bytes)});
    }
    if (!has_further) return;
    page_.line();
    page_.table(rows);
  }

  // Of the first process that has any: what each heap held then.
  void write_marks() {
    const auto is_listed = [](const ledger::Mark& mark) {
      return mark.name != wire::kShortageMark;
    };
    const auto process =
        std::ranges::find_if(profile_.processes(), [&](const ProcessProfile& other) {
          return std::ranges::any_of(other.record->marks, is_listed);
        });
    if (process == profile_.processes().end()) return;
    constexpr size_t kMostColumns = 4;
    std::vector<Row> rows = {{"Mark", "Time"}};
    std::vector<const ledger::Heap*> columns;
    for (const HeapTotal& total : process->heaps) {
      if (total.allocated.bytes == 0 || !view_.shows(*total.heap) || columns.size() == kMostColumns)
        continue;
      columns.push_back(total.record);
      rows[0].emplace_back(truncated(total.heap->title(), 24));
    }
    std::vector<ledger::Mark> marks;
    std::ranges::copy_if(process->record->marks, std::back_inserter(marks), is_listed);
    const size_t shown = std::min(marks.size(), view_.limit(8));
    for (const ledger::Mark& mark : std::span(marks).first(shown)) {
      Row& row = rows.emplace_back(Row{truncated(mark.name, 30), format_seconds(mark.time_us)});
      for (const ledger::Heap* heap : columns)
        row.emplace_back(format_bytes(heap->timeline[mark.moment].outstanding.bytes));
    }
    page_.line();
    page_.table(rows);
    if (shown < marks.size()) {
      page_.line({{cat("... and ", counted(marks.size() - shown, "more mark"), " (--top N)"),
                   Style::kDim}});
    }
  }

  void write_scopes() {
    const size_t most = view_.all_sites ? SIZE_MAX : std::max<size_t>(10, view_.top.value_or(0));
    std::vector<Row> rows = {{"Scope", "Outstanding", "Error", "Blocks", "Lost", "Possibly lost",
                              "Growth", "Suppressed", "Allocated"}};
    std::map<Heap, std::pair<Total, size_t>> rests;
    bool has_inferred = false;
    for (const Total& row : report_.summary.scopes) {
      if (row.allocated.blocks == 0 || !view_.shows(*row.heap) ||
          (!row.heap->is_chosen_by(view_.heap) &&
           row.outstanding.blocks + row.bytes_per_second == 0))
        continue;
      if (rows.size() > most && row.lost.blocks + row.bytes_per_second + row.doubtful_bytes == 0) {
        auto& [others, other_count] = rests[*row.heap];
        others += row;
        ++other_count;
        continue;
      }
      has_inferred |= row.inferred;
      rows.push_back(scope_row(
          truncated(row_label(profile_.scopes(), row), 40) + (row.inferred ? " *" : ""), row));
    }
    for (const auto& [heap, rest] : rests)
      rows.push_back(
          scope_row(truncated(heap.label(counted(rest.second, "other")), 40), rest.first));
    if (rows.size() == 1) return;
    page_.line();
    if (profile_.at().kind != MomentChoice::Kind::kEnd)
      page_.line({cat("Outstanding ", moment_phrase(profile_), "; lost at the end.")});
    page_.table(rows);
    if (has_inferred) {
      page_.line(
          {{"* Inferred from evidence inside a binary, which `heapledger scopes BINARY` shows.",
            Style::kDim}});
    }
  }

  // Where a column has any entry, an empty cell reads as "none".
  [[nodiscard]] Text growth_cell(const Total& row) const {
    if (row.bytes_per_second != 0) return {format_bytes(row.bytes_per_second) + "/s", Style::kBad};
    const bool has_column = std::ranges::any_of(report_.summary.scopes, [](const Total& other) {
      return other.bytes_per_second + other.doubtful_bytes != 0;
    });
    return has_column && row.has_unknown_trend ? "unknown" : "";
  }

  [[nodiscard]] Row scope_row(const std::string& name, const Total& row) const {
    return {name,
            format_bytes(row.outstanding.bytes),
            {std::string(trimmed(plus_minus(row.outstanding_variance))), Style::kDim},
            format_count(row.outstanding.blocks),
            {bytes_or_nothing(row.lost), row.lost.blocks == 0 ? Style::kPlain : Style::kBad},
            bytes_or_nothing(row.possibly_lost),
            growth_cell(row),
            bytes_or_nothing(row.suppressed),
            format_bytes(row.allocated.bytes)};
  }

  void write_programs() {
    struct Program {
      std::string name;
      size_t processes = 0;
      size_t running = 0;
      uint64_t resident_bytes = 0;  // Of those.
      uint64_t peak = 0;
      Amount outstanding;
      Amount lost;
    };
    std::map<std::string, Program> by_name;
    for (const ProcessProfile& process : profile_.processes()) {
      const std::string name = process.name();
      Program& program = by_name[name];
      program.name = name;
      ++program.processes;
      if (process.record->is_snapshot && !process.record->moments.empty()) {
        ++program.running;
        program.resident_bytes += process.record->moments.back().resident_bytes;
      }
      program.peak = std::max(program.peak, process.main_heap().record->peak.bytes);
      program.outstanding += process.main_heap().outstanding;
      program.lost +=
          {sum_over_heaps(process.heaps, [](const Total& heap) { return heap.lost.bytes; }),
           sum_over_heaps(process.heaps, [](const Total& heap) { return heap.lost.blocks; })};
    }
    if (by_name.size() < 2) return;
    std::vector<Program> programs;
    programs.reserve(by_name.size());
    for (const auto& [name, program] : by_name) programs.push_back(program);
    std::ranges::stable_sort(programs, std::greater(), [](const Program& program) {
      return std::pair(program.lost.bytes, program.peak);
    });
    const size_t shown = std::min(programs.size(), view_.limit(6));
    const char* kind = profile_.processes().front().service.empty() ? "Program" : "Service";
    std::vector<Row> rows = {
        {kind, "Processes", "Running", "Resident", "Outstanding", "Lost", "Highest peak"}};
    for (const Program& program : std::span(programs).first(shown)) {
      rows.push_back({truncated(program.name, 40), format_count(program.processes),
                      program.running == 0 ? "" : format_count(program.running),
                      program.running == 0 ? "" : format_bytes(program.resident_bytes),
                      format_bytes(program.outstanding.bytes), bytes_or_nothing(program.lost),
                      format_bytes(program.peak)});
    }
    page_.line();
    page_.table(rows);
    if (shown < programs.size())
      page_.line(
          {{cat("... and ", counted(programs.size() - shown, "more program")), Style::kDim}});
  }

  void write_causes(Concern concern, const Text& title, size_t usual_count) {
    const bool wants_system = view_.all_sites || !view_.scopes.empty();
    const bool is_urgent = concern == Concern::kGrowing || concern == Concern::kLost;
    size_t shown = 0;
    size_t hidden = 0;
    uint64_t hidden_bytes = 0;
    for (const Cause& cause :
         std::ranges::equal_range(report_.summary.causes, concern, {}, &Cause::concern)) {
      if (cause.scope == kSystemScope && !wants_system) continue;
      if (shown == 0 && hidden == 0) page_.heading(title);
      if (shown < view_.limit(usual_count)) {
        write_cause(page_, cause, detail_in(view_, is_urgent ? Detail::kFolded : Detail::kBrief));
        ++shown;
      } else {
        ++hidden;
        hidden_bytes += cause.amount.bytes;
      }
    }
    if (hidden == 0) return;
    page_.line({{cat("  ... and ", format_bytes(hidden_bytes), " from ",
                     counted(hidden, "other place"), " (--top N, --scope NAME, --all-sites)"),
                 Style::kDim}});
  }

  // The lists above say who made a peak that lasted until the end.
  void write_peaks() {
    constexpr uint64_t kLeastBytes = 1 << 20;
    const auto is_large = [](const Total& heap) { return heap.peak.bytes >= kLeastBytes; };
    if (profile_.at().kind != MomentChoice::Kind::kEnd ||
        std::ranges::none_of(report_.summary.heaps, is_large))
      return;
    const Peak* most_fallen = nullptr;
    bool has_heading = false;
    const std::vector<Peak> peaks = find_peaks(profile_, view_);
    // Less than a fiftieth of the process is not worth any stacks.
    uint64_t deepest_fall =
        !peaks.empty() && peaks.back().heap == nullptr ? peaks.back().bytes / 50 : 0;
    for (const Peak& peak : peaks) {
      if (peak.bytes < kLeastBytes) continue;
      if (!std::exchange(has_heading, true)) page_.heading({"Peaks", Style::kBold});
      const ledger::Process& record = *peak.process->record;
      page_.paragraph("  ", cat(peak.title(), ": ", format_bytes(peak.bytes), " at ",
                                format_seconds(peak.time_us),
                                peak.process->is_alone ? "" : " in " + peak.process->label(),
                                peak.scopes.empty()    ? ""
                                : peak.heap != nullptr ? "; "
                                                       : "; the heaps held ",
                                peak_scopes(peak)));
      if (peak.heap == nullptr || peak.owners.empty()) continue;
      const uint64_t at_end =
          record.heaps[peak.owners.front().site->where.heap].totals.outstanding.bytes;
      const uint64_t fall = peak.bytes - std::min(peak.bytes, at_end);
      if (fall >= peak.bytes / 4 && fall > deepest_fall) {
        deepest_fall = fall;
        most_fallen = &peak;
      }
    }
    if (most_fallen != nullptr) write_peak_owners(*most_fallen);
  }

  void write_peak_owners(const Peak& peak) {
    const size_t shown =
        std::min(peak.owners.size(), view_.limit(report_.verdict.health == Health::kBad ? 2 : 3));
    if (shown == 0) return;
    page_.heading(
        {cat("At the peak of the ", peak.title(), " (--at peak shows all)"), Style::kBold});
    for (const Total& owner : std::span(peak.owners).first(shown)) {
      write_peak_owner(
          page_, peak, owner,
          cat(format_bytes(owner.outstanding.bytes), plus_minus(owner.outstanding_variance), " in ",
              counted(owner.outstanding.blocks, "block")),
          detail_in(view_, Detail::kBrief));
    }
  }

  void write_pools() {
    bool has_heading = false;
    for (const Total& row : report_.summary.pools) {
      if (!view_.shows(*row.heap)) continue;
      if (!std::exchange(has_heading, true)) {
        page_.heading(
            {"Pools that cannot be looked into: a chunk is charged to whoever made the pool grow",
             Style::kBold});
      }
      const std::optional<uint64_t> resident = row.resident();
      const std::string held =
          row.outstanding.blocks == 0
              ? "nothing "
              : cat(format_bytes(row.outstanding.bytes),
                    " (resident: ", resident ? format_bytes(*resident) : "unknown", ") ");
      page_.line(
          {"  ",
           {row.heap->label(row.site->pool->name), Style::kBold},
           cat(": ", held, moment_phrase(profile_), ", at most ", format_bytes(row.peak.bytes))});
      const std::string advice = pool_switch(*row.site->pool);
      if (!advice.empty()) page_.paragraph("    ", cat("To turn it off, ", advice, "."));
    }
  }

  void write_suppression_uses() {
    const std::vector<SuppressionUse>& uses = profile_.suppression_uses();
    if (uses.empty()) return;
    page_.heading({"Suppressions", Style::kBold});
    std::vector<std::string> unused;
    for (const SuppressionUse& use : uses) {
      const std::string rule = cat(truncated(use.rule->name, 60), " (", base_name(use.rule->file),
                                   ":", use.rule->line, ")");
      if (use.findings != 0) {
        page_.line({cat("  ", counted(use.findings, "bad free"), ": ", rule)});
      } else if (use.sites != 0) {
        page_.line(
            {cat("  ", format_bytes(use.amount.bytes), " in ", counted(use.amount.blocks, "block"),
                 " from ", counted(use.sites, "site"), ": ", rule)});
      } else if (use.excess == 0) {
        unused.push_back(rule);
      }
    }
    const size_t shown = std::min(unused.size(), view_.limit(8));
    for (const std::string& rule : std::span(unused).first(shown))
      page_.line({{"  unused: " + rule, Style::kDim}});
    if (shown < unused.size())
      page_.line(
          {{cat("  ... and ", counted(unused.size() - shown, "more unused rule"), " (--top N)"),
            Style::kDim}});
  }

  const Report& report_;
  const Profile& profile_;
  const View& view_;
  Page& page_;
};

}  // namespace

void write_text(const Report& report, Page& page) { TextReport(report, page).write(); }

}  // namespace heapledger::analysis
