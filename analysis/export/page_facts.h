// What a page shows that does not follow the selection: its head, cards and small tables.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/export/model_writer.h"
#include "analysis/profile/gates.h"
#include "analysis/profile/verdict.h"

namespace heapledger::analysis {

// A finding, or a request that failed.
struct Card {
  struct LabelledStack {
    std::string label;
    uint32_t stack = 0;
  };

  std::string headline;
  std::vector<std::string> sentences;
  const ledger::Finding* finding = nullptr;
  std::vector<LabelledStack> stacks{};
  std::string advice{};
  std::string command{};
};

inline constexpr size_t kMostCards = 200;

Card finding_card(const FindingGroup& group, std::string_view change, ModelWriter& model);
Card shortage_card(const Profile& profile, const Shortage& shortage, ModelWriter& model);

void write_cards(JsonWriter& json, std::span<const Card> cards, const ModelWriter& model);
void write_head(JsonWriter& json, const Verdict& verdict, std::span<const std::string> runs,
                std::span<const GateResult> gates);

// A column's title, and a kind that page/format.js knows.
using Columns = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// `write_row` writes "cells", and may add the "selects" of a click.
void write_table(JsonWriter& json, std::string_view title, Columns columns, const auto& items,
                 auto&& write_row) {
  if (items.empty()) return;
  json.object([&] {
    json.field("title", title);
    json.key("columns").array(columns,
                              [&](const auto& column) { json.tuple(column.first, column.second); });
    json.key("rows").array(items, [&](const auto& item) { json.object([&] { write_row(item); }); });
  });
}

}  // namespace heapledger::analysis
