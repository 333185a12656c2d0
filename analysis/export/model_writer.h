// The page's model, which page/model.js reads. It is private to one version of heapledger:
//
//   model  = zlib(description "\n" column*)
//   column = count:varint (value:varint | 0 further_zeros:varint)*
//
// The description is JSON, and names the columns. Stacks form one tree, stored in depth-first
// order. A row is the sites of one process, heap and scope whose stacks read the same.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/process_profile.h"
#include "analysis/report/json_writer.h"

namespace heapledger::analysis {

class ModelWriter {
 public:
  enum Figure : uint8_t {
    kSites,
    kAllocated,
    kAllocations,
    kLost,
    kPossiblyLost,
    kSuppressed,
    kGrowth,
    kUnscanned,      // Bytes.
    kUnknownTrends,  // Sites.
    kOutstanding,    // These three at the end.
    kBlocks,
    kVariance,
    kHeld,  // This and the rest only in a diff.
    kOldOutstanding,
    kOldLost,
    kOldGrowth,
    kOldHeld,
    kFigureCount
  };

  // What only some rows have.
  struct Extras {
    std::array<uint64_t, kFigureCount> figures{};
    uint32_t thread_origin = 0;  // From add_stack.
    std::string remark;          // That of the row's first site that has one.
  };

  // Numbers are in the order of the calls.
  uint32_t add_process(const ProcessProfile& process, uint64_t start_us, std::string_view side);
  // Fastest for stacks in the order in which they were recorded.
  uint32_t add_stack(const ProcessProfile& process, uint32_t node, bool is_cut = false);
  // The timeline must outlive this. Only a diff has rows that are `for_charts` and no other view.
  void add_row(uint32_t process, const Heap& heap, std::string_view scope, uint32_t stack,
               std::span<const ledger::Sample> timeline, const Extras& extras,
               bool for_charts = false);

  // A stack's number in the model. Only within `more_fields`.
  [[nodiscard]] uint32_t number_of(uint32_t stack) const { return numbers_[stack]; }

  std::string finish(const std::function<void(JsonWriter&)>& more_fields);

 private:
  class Column;
  using FrameTexts =
      std::array<uint32_t, 4>;  // Name, place, module; twice the scope, and 1 for an allocator.
  struct Node {
    uint32_t caller = 0;
    uint32_t frame = 0;
  };
  struct Row {
    uint32_t stack = 0;
    uint32_t group = 0;
    uint32_t first_figure = 0;  // Into figures_, which has those that are not 0.
    uint32_t figure_count = 0;
    uint32_t thread_origin = 0;
    uint32_t remark = 0;
    std::span<const ledger::Sample> timeline;
  };
  struct Group {
    uint32_t process = 0;
    Heap heap;
    std::string scope;
    bool for_charts = false;
    std::strong_ordering operator<=>(const Group&) const = default;
  };
  struct Process {
    const ProcessProfile* profile = nullptr;
    uint64_t start_us = 0;
    std::string_view side;
  };

  uint32_t text_number(const std::string& text);
  uint32_t frame_number(const FrameTexts& texts);
  uint32_t frame_number(const Frame& frame, const Scopes& scopes);
  uint32_t child_of(uint32_t caller, uint32_t frame);
  void write_tree(std::map<std::string, Column>& columns);
  void write_rows(std::map<std::string, Column>& columns);
  void write_process(JsonWriter& json, const Process& process) const;

  std::vector<std::string> texts_{""};
  absl::flat_hash_map<std::string, uint32_t> text_numbers_{{"", 0}};
  std::vector<FrameTexts> frames_{1};
  absl::flat_hash_map<FrameTexts, uint32_t> frame_numbers_;
  std::map<const FrameTable*, std::vector<uint32_t>> known_frames_;
  std::vector<Node> nodes_{1};
  absl::flat_hash_map<uint64_t, uint32_t> children_;
  std::vector<uint32_t> last_path_;
  Stack stack_;
  std::vector<uint32_t> numbers_;
  std::vector<Process> processes_;
  std::map<Group, uint32_t> groups_;
  std::vector<Row> rows_;
  std::vector<std::pair<Figure, uint64_t>> figures_;
};

}  // namespace heapledger::analysis
