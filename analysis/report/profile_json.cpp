#include "analysis/report/profile_json.h"

#include <array>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/report/finding_words.h"

namespace heapledger::analysis {
namespace {

std::string_view noticed_name(wire::Noticed noticed) {
  constexpr std::array<std::string_view, static_cast<size_t>(wire::Noticed::kCount)> kNames = {
      "free",  "realloc", "allocation", "quarantine", "sweep",     "exit",
      "crash", "read",    "write",      "other",      "copy_from", "copy_to"};
  return kNames[static_cast<size_t>(noticed)];
}

std::string_view place_name(wire::Place place) {
  constexpr std::array<std::string_view, static_cast<size_t>(wire::Place::kCount)> kNames = {
      "",       "unknown",      "null",       "stack",        "stack_overflow",
      "module", "inside_block", "past_block", "before_block", "freed_block"};
  return kNames[static_cast<size_t>(place)];
}

}  // namespace

void write_heap(JsonWriter& json, const Heap& heap) {
  json.field("heap", heap.name);
  if (heap.device) json.field("device", heap.device);
}

std::string ProfileJson::render(const Frame& frame) const {
  const std::string place = frame.is_python()
                                ? R"("language":"python","module":null,"offset":null)"
                                : cat("\"module\":", json_string_or_null(frame.module->file->path),
                                      ",\"offset\":\"0x", hex(frame.offset), "\"");
  std::string text =
      cat("{\"function\":", json_string_or_null(frame.function->demangled), ",", place,
          ",\"file\":", json_string_or_null(frame.file),
          ",\"line\":", frame.line == 0 ? "null" : cat(frame.line),
          ",\"inlined\":", frame.inlined ? "true" : "false", ",\"scope\":",
          json_string_or_null(frame.is_listed() ? profile_.scope_name(frame.scope) : ""));
  if (frame.is_listed()) text += cat(",\"evidence\":\"", evidence_name(frame.evidence), "\"");
  if (!frame.probable_name().empty())
    text += ",\"probable_function\":" + json_string(frame.probable_name());
  return text + "}";
}

void ProfileJson::stack(std::string_view name, const ProcessProfile& process, uint32_t node) {
  process.expand(node, stack_);
  if (shares_frames_) return json_.field(name, shared_stack());
  json_.key(name).open("[");
  for (const Frame* frame : stack_) {
    std::string& text = frames_[frame->index];
    if (text.empty()) text = render(*frame);
    json_.raw(text);
  }
  json_.close("]");
}

std::optional<uint32_t> ProfileJson::shared_stack() {
  std::optional<uint32_t> stack;
  for (auto frame = stack_.rbegin(); frame != stack_.rend(); ++frame) {
    const uint64_t key = uint64_t{stack ? *stack + 1 : 0} << 32 | (*frame)->index;
    const auto [entry, is_new] = stack_numbers_.try_emplace(key, shared_stacks_.size());
    if (is_new) shared_stacks_.emplace_back(*frame, stack);
    stack = entry->second;
  }
  return stack;
}

void ProfileJson::shared_frames() {
  if (!shares_frames_) return;
  absl::flat_hash_map<const Frame*, size_t> numbers;
  std::vector<const Frame*> frames;
  json_.key("stacks").array(shared_stacks_, [&](const auto& stack) {
    const auto [entry, is_new] = numbers.try_emplace(stack.first, frames.size());
    if (is_new) frames.push_back(stack.first);
    json_.tuple(entry->second, stack.second);
  });
  json_.key("frames").array(frames, [&](const Frame* frame) { json_.raw(render(*frame)); });
}

void ProfileJson::chain(const Chain& scopes) {
  json_.key("chain").open("[");
  for (const ScopeId scope : scopes) json_.value(profile_.scope_name(scope));
  json_.close("]");
}

void ProfileJson::checks(std::string_view name) {
  json_.key(name).object([&] {
    for (const Question question :
         {Question::kCorruption, Question::kGrowth, Question::kLeaks, Question::kAmounts}) {
      const Assurance assurance = question == Question::kGrowth ? growth_assurance(profile_, {})
                                                                : assurance_of(profile_, question);
      json_.key(question_name(question)).object([&] {
        json_.field("checked", assurance.holds());
        json_.optional_field("obstacle", assurance.obstacle);
        json_.field("limits", assurance.limits);
      });
    }
  });
}

void ProfileJson::finding_fields(const ProcessProfile& process, const Finding& finding) {
  const ledger::Finding& record = *finding.record;
  const wire::Finding& facts = record.facts;
  const Damage damage = damage_of(facts);
  json_.field("kind", finding_name(facts.kind));
  json_.key("size").raw(facts.has_block ? cat(facts.size) : "null");
  json_.key("offset").raw(facts.has_block ? cat(damage.offset) : "null");
  json_.field("count", finding.count);
  json_.optional_field("site", facts.has_block ? hex(finding.site, 16) : "");
  json_.field("scope", profile_.scope_name(finding.scope));
  json_.field("message", finding_headline(record));
  json_.field("extent", damage.extent);
  json_.field("noticed", noticed_name(facts.noticed));
  json_.field("time_us", facts.time_us);
  json_.optional_field("signal", facts.signal == 0 ? "" : signal_name(facts.signal));
  json_.optional_field("address",
                       facts.place == wire::Place::kNone ? "" : "0x" + hex(facts.address));
  json_.optional_field("place", place_name(facts.place));
  json_.optional_field("allocated_with", facts.has_block ? entry_name(facts.allocated.entry) : "");
  json_.optional_field("released_with", facts.released_by == wire::Entry::kUnknown
                                            ? ""
                                            : entry_name(facts.released_by));
  if (const std::optional<Alignments> alignments = mismatched_alignments(facts)) {
    json_.key("alignment").object([&] {
      json_.field("allocated", alignments->allocated);
      json_.field("released", alignments->released);
    });
  }
  json_.optional_field("damaged_bytes", hex_bytes(record.damaged_bytes));
  json_.optional_field("guard_command", guard_command(process, finding));
  json_.optional_field("suppressed_by",
                       finding.suppression == nullptr ? "" : finding.suppression->name);
  stack("allocated", process, facts.has_block ? facts.allocated.stack : 0);
  stack("freed", process, facts.freed_stack);
  stack("accessed", process, facts.accessed_stack);
  stack("noticed_in", process, facts.noticed_stack);
  stack("thread_created", process, facts.allocated.thread_origin);
  for (const auto& [name, node] :
       {std::pair("freed_scope", facts.freed_stack), {"accessed_scope", facts.accessed_stack}}) {
    json_.optional_field(
        name, node == 0 ? "" : profile_.scope_name(owner_of_code(process.stack(node)).scope));
  }
  json_.field("victim_count", facts.victim_count);
  json_.key("victims").array(record.victims, [&](const wire::Victim& victim) {
    json_.object([&] {
      json_.field("distance", victim.distance);
      json_.key("size").raw(victim.allocated_stack == 0 ? "null" : cat(victim.size));
      stack("allocated", process, victim.allocated_stack);
    });
  });
}

}  // namespace heapledger::analysis
