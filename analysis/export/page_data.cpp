#include "analysis/export/page_data.h"

#include <array>
#include <ranges>

#include "analysis/base/embedded_files.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/shortages.h"
#include "analysis/report/finding_words.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kMostFrames = 64;

}  // namespace

void PageData::head(const Verdict& verdict, std::span<const std::string> runs,
                    std::span<const GateResult> gates) {
  json_.field("verdict", verdict.text);
  json_.field("health",
              std::array{"clean", "uncertain", "bad"}[static_cast<size_t>(verdict.health)]);
  json_.field("runs", runs);
  json_.field("notes", verdict.notes);
  json_.field("gates", gates);
}

void PageData::frames(std::string_view name, const Profile& profile, const Stack& stack) {
  json_.key(name).array(
      std::span(stack).first(std::min(stack.size(), kMostFrames)), [&](const Frame* frame) {
        const std::string_view probable = frame->probable_name();
        json_.tuple(truncated(telling_title(*frame), 160),
                    probable.empty() ? frame_place(*frame) : cat("probably ", probable),
                    frame->is_listed()
                        ? owner_label(profile.scopes(), frame->scope, is_inferred(frame->evidence))
                        : "");
      });
}

void PageData::timelines(const Profile& profile, const View& view, std::string_view lead) {
  for (const Heap& heap : profile.heaps()) {
    if (view.heap.empty() ? heap.role != Heap::Role::kMappings : view.shows(heap))
      timeline(profile, heap, view.heap.empty() && heap.is_main(), lead);
  }
  if (view.heap.empty() && !profile.processes().empty()) resident_timeline(profile, lead);
}

void PageData::finding(const Profile& profile, const FindingGroup& group, std::string_view change) {
  const ledger::Finding& record = *group.finding->record;
  const wire::Finding& facts = record.facts;
  json_.object([&] {
    json_.field("change", change);
    json_.field("kind", finding_name(facts.kind));
    json_.field("headline", finding_headline(record));
    json_.field("when", finding_circumstances(group));
    json_.field("command", guard_command(*group.process, *group.finding));
    const Damage damage = damage_of(facts);
    if (facts.has_block) json_.key("block").tuple(facts.size, damage.offset, damage.extent);
    json_.key("victims").array(record.victims, [&](const wire::Victim& victim) {
      json_.tuple(victim.distance, victim.size);
    });
    json_.key("stacks").array(finding_stacks(facts), [&](const FindingStack& part) {
      json_.object([&] {
        json_.field("label", part.label);
        frames("frames", profile, group.process->stack(part.node));
      });
    });
  });
}

void PageData::shortage(const Profile& profile, const Shortage& shortage) {
  constexpr size_t kMostOwners = 5;
  const std::vector<Peak> heaps = heaps_during(profile, shortage);
  std::string when = shortage_circumstances(shortage);
  for (const Peak& heap : heaps) when += " " + held_then_sentence(heap);
  std::vector<std::pair<std::string, uint32_t>> stacks = {
      {"Asked for by", shortage.record->request.stack}};
  const std::vector<ShortageOwner> owners = largest_owners(heaps);
  for (const auto& [heap, owner] : at_most(owners, kMostOwners)) {
    stacks.emplace_back(
        cat(format_bytes(owner->outstanding.bytes), " held then by ",
            owner_label(profile.scopes(), owner->scope, owner->heap, owner->inferred)),
        owner->site->where.stack);
  }
  json_.object([&] {
    json_.field("change", "");
    json_.field("headline", shortage_headline(shortage));
    json_.field("when", when);
    json_.key("stacks").array(stacks, [&](const auto& part) {
      json_.object([&] {
        json_.field("label", part.first);
        frames("frames", profile, shortage.process->stack(part.second));
      });
    });
  });
}

void PageData::resident_timeline(const Profile& profile, std::string_view lead) {
  const ledger::Process& record =
      *std::ranges::max_element(profile.processes(), {}, [](const ProcessProfile& process) {
         return process.record->memory.value_or(wire::Memory()).resident_bytes;
       })->record;
  std::vector<ledger::Moment> moments = record.moments;
  std::erase_if(moments, [](const ledger::Moment& moment) { return !moment.memory.is_itemised; });
  if (moments.size() < 3) return;
  json_.object([&] {
    json_.field("title",
                cat(lead, program_name(record), " (pid ", record.pid, "), resident memory"));
    json_.field("heap", "resident memory");
    json_.key("moments").array(
        moments, [&](const ledger::Moment& moment) { json_.tuple(moment.time_us, 0); });
    json_.key("marks").array(
        record.marks, [&](const ledger::Mark& mark) { json_.tuple(mark.time_us, mark.name); });
    json_.key("series").array(std::views::iota(size_t{0}, kPartCount), [&](size_t part) {
      std::vector<uint64_t> bytes;
      bytes.reserve(moments.size());
      for (const ledger::Moment& moment : moments)
        bytes.push_back(parts_of(moment.memory, 0)[part]);
      json_.tuple(words_for(static_cast<Part>(part)).label, true, std::span<const uint64_t>(bytes));
    });
  });
}

void PageData::timeline(const Profile& profile, const Heap& heap, bool with_standard_heaps,
                        std::string_view lead) {
  const auto peak = [&](const ProcessProfile& process) {
    const auto total = std::ranges::find(process.heaps, &heap, &HeapTotal::heap);
    return total == process.heaps.end() ? 0 : total->record->peak.bytes;
  };
  const ProcessProfile& process = *std::ranges::max_element(profile.processes(), {}, peak);
  const ledger::Process& record = *process.record;
  if (record.moments.empty() || (!with_standard_heaps && peak(process) == 0)) return;
  json_.object([&] {
    json_.field("title", cat(lead, program_name(record), " (pid ", record.pid, ")",
                             heap.is_main() ? "" : ", " + heap.title()));
    json_.field("heap", heap.title());
    json_.key("moments").array(record.moments, [&](const ledger::Moment& moment) {
      json_.tuple(moment.time_us, heap.device ? 0 : moment.resident_bytes);
    });
    json_.key("marks").array(
        record.marks, [&](const ledger::Mark& mark) { json_.tuple(mark.time_us, mark.name); });
    json_.key("series").array(process.scopes, [&](const Total& scope) {
      const bool is_own = scope.heap == &heap;
      if (scope.timeline.empty() || !(is_own || (with_standard_heaps && scope.heap->is_standard())))
        return;
      std::vector<uint64_t> bytes(record.moments.size());
      for (const ledger::Sample& sample : scope.timeline)
        std::fill(bytes.begin() + sample.moment, bytes.end(), sample.outstanding.bytes);
      const std::string& name = profile.scope_name(scope.scope);
      json_.tuple(is_own ? name : scope.heap->label(name), is_own,
                  std::span<const uint64_t>(bytes));
    });
  });
}

void write_page(Output& out, const std::function<void(JsonWriter&, PageData&)>& write_data) {
  const std::array<std::pair<std::string_view, std::function<void()>>, 5> parts = {{
      {"/*style*/", [&] { out << page_style_text(); }},
      {"/*licence*/", [&] { out << markup_text(d3_licence_text()); }},
      {"/*data*/",
       [&] {
         JsonWriter json(out);
         PageData data(json);
         json.object([&] { write_data(json, data); });
       }},
      {"/*d3*/", [&] { out << d3_script_text(); }},
      {"/*script*/", [&] { out << page_script_text(); }},
  }};
  std::string_view rest = page_template_text();
  for (const auto& [placeholder, write] : parts) {
    const size_t at = rest.find(placeholder);
    out << rest.substr(0, at);
    write();
    rest.remove_prefix(at + placeholder.size());
  }
  out << rest;
}

std::string run_line(std::string_view lead, const Profile& profile) {
  return cat(lead, run_description(profile), growth_remark(profile));
}

std::optional<uint64_t> figure(uint64_t value, bool may_be_more) {
  return value == 0 && may_be_more ? std::nullopt : std::optional(value);
}

std::optional<uint64_t> lost_figure(const Total& row) {
  return figure(row.lost.bytes, row.unscanned_bytes != 0);
}

std::optional<uint64_t> growth_figure(const Total& row) {
  return figure(row.bytes_per_second, row.has_unknown_trend);
}

}  // namespace heapledger::analysis
