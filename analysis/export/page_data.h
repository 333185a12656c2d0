// What the pages of a report and of a diff have in common.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/base/text.h"
#include "analysis/report/json_writer.h"
#include "analysis/report/report.h"
#include "analysis/report/text_parts.h"

namespace heapledger::analysis {

inline constexpr size_t kMostSites = 400;
inline constexpr size_t kMostFindings = 50;

// A table is {"columns": [[title, kind]...], "rows": [...]}; page.js knows the kinds.
using Columns = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// The data of a page, as one JSON object.
class PageData {
 public:
  explicit PageData(JsonWriter& json) : json_(json) {}

  void head(const Verdict& verdict, std::span<const std::string> runs,
            std::span<const GateResult> gates);

  void table(std::string_view name, Columns columns, const auto& items, auto&& write_row) {
    json_.key(name).object([&] {
      json_.key("columns").array(
          columns, [&](const auto& column) { json_.tuple(column.first, column.second); });
      json_.key("rows").array(items,
                              [&](const auto& item) { json_.object([&] { write_row(item); }); });
    });
  }

  // The last two cells of a site's row are the owner's function and the user's.
  void site_row(const Profile& profile, const Stack& stack, const auto&... cells) {
    const Frame* user = user_frame(stack);
    json_.key("cells").tuple(
        cells...,
        stack.empty()
            ? ""
            : truncated(likely_title(*stack[operator_position(stack, owner_of_bytes(stack))]), 120),
        user == nullptr ? "" : frame_label(*user));
    frames("frames", profile, stack);
  }

  // Each is [function, place, scope], with no scope for plumbing.
  void frames(std::string_view name, const Profile& profile, const Stack& stack);

  // One chart for the standard heaps, and one for each other, whose bytes may be theirs too.
  void timelines(const Profile& profile, const View& view, std::string_view lead);

  void finding(const Profile& profile, const FindingGroup& group, std::string_view change);
  // In the same form.
  void shortage(const Profile& profile, const Shortage& shortage);

 private:
  // The parts of resident memory, in the process that ends with the most.
  void resident_timeline(const Profile& profile, std::string_view lead);

  // Of the process in which `heap` has the highest peak.
  void timeline(const Profile& profile, const Heap& heap, bool with_standard_heaps,
                std::string_view lead);

  JsonWriter& json_;
};

// The whole file, around the data.
void write_page(Output& out, const std::function<void(JsonWriter&, PageData&)>& write_data);

std::string run_line(std::string_view lead, const Profile& profile);

// In a cell, 0 means none and null means unknown.
std::optional<uint64_t> figure(uint64_t value, bool may_be_more);
std::optional<uint64_t> lost_figure(const Total& row);
std::optional<uint64_t> growth_figure(const Total& row);

template <class T>
std::span<const T> at_most(const std::vector<T>& items, size_t count) {
  return std::span(items).first(std::min(items.size(), count));
}

template <class Row>
std::vector<Row> rows_in(const View& view, std::vector<Row> rows) {
  std::erase_if(rows, [&](const Row& row) { return !view.shows(*row.heap); });
  return rows;
}

}  // namespace heapledger::analysis
