#include "analysis/export/page_facts.h"

#include "analysis/base/text.h"
#include "analysis/profile/shortages.h"
#include "analysis/report/finding_words.h"
#include "analysis/report/text_parts.h"

namespace heapledger::analysis {

Card finding_card(const FindingGroup& group, std::string_view change, ModelWriter& model) {
  const ProcessProfile& process = *group.process;
  const ledger::Finding& record = *group.finding->record;
  Card card = {cat(change, change.empty() ? "" : ": ", finding_headline(record)),
               {finding_circumstances(group)},
               &record};
  if (!record.damaged_bytes.empty()) card.sentences.push_back(damage_sentence(record));
  for (const FindingStack& part : finding_stacks(record.facts)) {
    const Stack stack = process.stack(part.node);
    const Owner owner = part.allocates ? owner_of_bytes(stack) : owner_of_code(stack);
    card.stacks.push_back(
        {cat(part.label, " ", owner_label(process.scope_table(), owner.scope, owner.inferred),
             part.allocates ? cat(" with ", entry_name(record.facts.allocated.entry)) : "",
             part.key == "noticed_in" ? ", which only found the damage" : ""),
         model.add_stack(process, part.node)});
  }
  if (const size_t count = std::max<size_t>(record.facts.victim_count, record.victims.size()))
    card.sentences.push_back(cat("It ran into ", counted(count, "other block"), "."));
  constexpr size_t kMostVictims = 8;
  for (const wire::Victim& victim :
       std::span(record.victims).first(std::min(record.victims.size(), kMostVictims)))
    card.stacks.push_back({"Victim " + victim_phrase(process, victim),
                           model.add_stack(process, victim.allocated_stack)});
  card.command = guard_command(process, *group.finding);
  if (!card.command.empty()) {
    card.advice =
        "The instruction that did it is not known. To stop there, run again with --pinpoint, or "
        "guard this site:";
  }
  return card;
}

Card shortage_card(const Profile& profile, const Shortage& shortage, ModelWriter& model) {
  constexpr size_t kMostOwners = 5;
  Card card = {shortage_headline(shortage), {shortage_circumstances(shortage)}};
  const std::vector<Peak> heaps = heaps_during(profile, shortage);
  for (const Peak& heap : heaps) card.sentences.push_back(held_then_sentence(heap));
  card.stacks.push_back(
      {"Asked for by", model.add_stack(*shortage.process, shortage.record->request.stack)});
  for (const auto& [heap, owner] : largest_owners(heaps)) {
    if (card.stacks.size() > kMostOwners) break;
    card.stacks.push_back(
        {cat(format_bytes(owner->outstanding.bytes), " held then by ",
             owner_label(profile.scopes(), owner->scope, owner->heap, owner->inferred)),
         model.add_stack(*shortage.process, owner->site->where.stack)});
  }
  return card;
}

void write_cards(JsonWriter& json, std::span<const Card> cards, const ModelWriter& model) {
  json.key("cards").array(cards, [&](const Card& card) {
    json.object([&] {
      json.field("headline", card.headline);
      json.field("sentences", card.sentences);
      json.field("advice", card.advice);
      json.field("command", card.command);
      json.key("stacks").array(card.stacks, [&](const Card::LabelledStack& part) {
        json.tuple(part.label, model.number_of(part.stack));
      });
      if (card.finding == nullptr || !card.finding->facts.has_block) return;
      const Damage damage = damage_of(card.finding->facts);
      json.key("block").tuple(card.finding->facts.size, damage.offset, damage.extent);
    });
  });
}

void write_head(JsonWriter& json, const Verdict& verdict, std::span<const std::string> runs,
                std::span<const GateResult> gates) {
  json.field("verdict", verdict.text);
  json.field("health",
             std::array{"clean", "uncertain", "bad"}[static_cast<size_t>(verdict.health)]);
  json.field("runs", runs);
  json.field("notes", verdict.notes);
  json.field("gates", gates);
}

}  // namespace heapledger::analysis
