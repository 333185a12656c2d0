#include "analysis/export/model_writer.h"

#include <zlib.h>

#include <algorithm>
#include <numeric>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/summary.h"
#include "analysis/profile/timeline_sum.h"
#include "collector/wire/codec.h"

namespace heapledger::analysis {

class ModelWriter::Column {
 public:
  void add(uint64_t value) {
    ++count_;
    if (value == 0) return void(++zeros_);
    close_run();
    put(value, bytes_);
  }

  void append_to(std::string& all) {
    close_run();
    put(count_, all);
    all += bytes_;
  }

 private:
  static void put(uint64_t value, std::string& text) {
    std::array<uint8_t, wire::kMaxVarintBytes> bytes{};
    text.append(bytes.data(), wire::encode_varint(value, bytes.data()));
  }

  void close_run() {
    if (zeros_ == 0) return;
    put(0, bytes_);
    put(std::exchange(zeros_, 0) - 1, bytes_);
  }

  std::string bytes_;
  uint64_t count_ = 0;
  uint64_t zeros_ = 0;
};

namespace {

constexpr std::array<const char*, ModelWriter::kFigureCount> kFigureNames = {
    "sites",  "allocated",      "allocations",   "lost",        "possiblyLost", "suppressed",
    "growth", "unscanned",      "unknownTrends", "outstanding", "blocks",       "variance",
    "held",   "oldOutstanding", "oldLost",       "oldGrowth",   "oldHeld"};

// Most sites hold all that they have allocated, or nothing.
uint64_t relative_to(uint64_t whole, uint64_t part) {
  return part == 0 ? 0 : part == whole ? 1 : part + 1;
}

std::string deflated(const std::string& plain) {
  std::string packed(compressBound(plain.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(plain.data()), plain.size());
  packed.resize(size);
  return packed;
}

}  // namespace

uint32_t ModelWriter::add_process(const ProcessProfile& process, uint64_t start_us,
                                  std::string_view side) {
  processes_.push_back({&process, start_us, side});
  return processes_.size() - 1;
}

uint32_t ModelWriter::text_number(const std::string& text) {
  const auto [entry, is_new] = text_numbers_.try_emplace(text, texts_.size());
  if (is_new) texts_.push_back(printable(text));
  return entry->second;
}

uint32_t ModelWriter::frame_number(const FrameTexts& texts) {
  const auto [entry, is_new] = frame_numbers_.try_emplace(texts, frames_.size());
  if (is_new) frames_.push_back(texts);
  return entry->second;
}

uint32_t ModelWriter::frame_number(const Frame& frame, const Scopes& scopes) {
  const std::string_view probable = frame.probable_name();
  const std::string module(frame.is_python() ? "" : base_name(frame.module->file->path));
  const std::string place = !probable.empty()    ? cat("probably ", probable)
                            : frame.file.empty() ? ""
                                                 : frame_place(frame);
  const std::string scope = frame.is_listed() ? scopes[frame.scope].name : "";
  return frame_number({text_number(truncated(telling_title(frame), 200)), text_number(place),
                       text_number(module),
                       text_number(scope) << 1 | (frame.function->is_allocator ? 1 : 0)});
}

uint32_t ModelWriter::child_of(uint32_t caller, uint32_t frame) {
  const auto [entry, is_new] = children_.try_emplace(uint64_t{caller} << 32 | frame, nodes_.size());
  if (is_new) nodes_.push_back({caller, frame});
  return entry->second;
}

uint32_t ModelWriter::add_stack(const ProcessProfile& process, uint32_t node, bool is_cut) {
  std::vector<uint32_t>& known = known_frames_[process.frames];
  known.resize(process.frames->size());
  process.expand(node, stack_);
  uint32_t last = 0;
  size_t depth = 0;
  const auto descend = [&](uint32_t frame) {
    if (depth >= last_path_.size() || nodes_[last_path_[depth]].frame != frame) {
      last_path_.resize(depth);
      last_path_.push_back(child_of(last, frame));
    }
    last = last_path_[depth++];
  };
  if (is_cut)
    descend(frame_number(
        {text_number("(cut off by --max-frames)"), 0, 0, text_number("unknown") << 1}));
  for (auto frame = stack_.rbegin(); frame != stack_.rend(); ++frame) {
    uint32_t& number = known[(*frame)->index];
    if (number == 0) number = frame_number(**frame, process.scope_table());
    descend(number);
  }
  return last;
}

void ModelWriter::add_row(uint32_t process, const Heap& heap, std::string_view scope,
                          uint32_t stack, std::span<const ledger::Sample> timeline,
                          const Extras& extras, bool for_charts) {
  const auto group =
      groups_.try_emplace({process, heap, std::string(scope), for_charts}, groups_.size()).first;
  Row& row = rows_.emplace_back(
      Row{stack, group->second, static_cast<uint32_t>(figures_.size()), 0, extras.thread_origin,
          extras.remark.empty() ? 0 : text_number(extras.remark), timeline});
  for (size_t figure = 0; figure < kFigureCount; ++figure) {
    if (extras.figures[figure] == 0) continue;
    figures_.emplace_back(static_cast<Figure>(figure), extras.figures[figure]);
    ++row.figure_count;
  }
}

// A frame is 0 if it is the one that last followed its elder sibling, or else its caller; 1 if it
// is used for the first time; and otherwise its number and 1.
void ModelWriter::write_tree(std::map<std::string, Column>& columns) {
  children_ = {};
  std::vector<uint32_t> by_caller(nodes_.size() - 1);
  std::iota(by_caller.begin(), by_caller.end(), 1);
  std::ranges::sort(by_caller, {}, [&](uint32_t node) {
    return uint64_t{nodes_[node].caller} << 32 | nodes_[node].frame;
  });
  std::vector<uint32_t> first_child(nodes_.size() + 1);
  for (const uint32_t node : by_caller) ++first_child[nodes_[node].caller + 1];
  std::partial_sum(first_child.begin(), first_child.end(), first_child.begin());

  Column& frame_column = columns["nodeFrames"];
  Column& child_column = columns["nodeChildren"];
  std::vector<uint32_t> frame_order(frames_.size());
  std::vector<uint32_t> last_after(2 * frames_.size());
  uint32_t frames_used = 0;
  numbers_.assign(nodes_.size(), 0);
  uint32_t count = 0;
  std::vector<std::pair<uint32_t, uint32_t>> waiting = {{0, 0}};  // With what predicts its frame.
  std::array<uint32_t, 2> newest_texts{};
  while (!waiting.empty()) {
    const auto [node, context] = waiting.back();
    waiting.pop_back();
    numbers_[node] = count++;
    const uint32_t frame = nodes_[node].frame;
    const bool is_new = node != 0 && frame_order[frame] == 0;
    frame_column.add(is_new ? 1 : last_after[context] == frame ? 0 : frame_order[frame] + 1);
    last_after[context] = frame;
    if (is_new) {
      frame_order[frame] = ++frames_used;
      // As signed steps, since texts are numbered much as frames are used.
      for (size_t part = 0; part < newest_texts.size(); ++part) {
        const uint32_t text = frames_[frame][part];
        const uint32_t before = text == 0 ? 0 : std::exchange(newest_texts[part], text);
        columns[part == 0 ? "frameNames" : "framePlaces"].add(text == 0 ? 0
                                                              : text >= before
                                                                  ? 2 * (text - before) + 1
                                                                  : 2 * (before - text));
      }
      columns["frameModules"].add(frames_[frame][2]);
      columns["frameScopes"].add(frames_[frame][3]);
    }
    child_column.add(first_child[node + 1] - first_child[node]);
    for (uint32_t place = first_child[node + 1]; place-- > first_child[node];) {
      waiting.emplace_back(by_caller[place], place == first_child[node]
                                                 ? 2 * frame
                                                 : 2 * nodes_[by_caller[place - 1]].frame + 1);
    }
  }
}

void ModelWriter::write_rows(std::map<std::string, Column>& columns) {
  for (Row& row : rows_) row.stack = numbers_[row.stack];
  const auto key = [](const Row& row) { return uint64_t{row.stack} << 32 | row.group; };
  std::ranges::stable_sort(rows_, {}, key);
  std::array<Column*, kFigureCount> figure_columns{};
  for (size_t figure = 0; figure < kFigureCount; ++figure)
    figure_columns[figure] = &columns[kFigureNames[figure]];
  const std::array row_columns = {&columns["rowSteps"], &columns["rowGroups"],
                                  &columns["rowSamples"], &columns["rowThreads"],
                                  &columns["rowRemarks"]};
  const std::array sample_columns = {&columns["sampleSteps"], &columns["sampleBytes"],
                                     &columns["sampleBlocks"], &columns["sampleErrors"]};
  const auto add_each = [](const auto& targets, std::initializer_list<uint64_t> values) {
    for (size_t index = 0; index < targets.size(); ++index)
      targets[index]->add(values.begin()[index]);
  };
  uint32_t last_stack = 0;
  for (auto first = rows_.begin(); first != rows_.end();) {
    const auto end =
        std::find_if(first, rows_.end(), [&](const Row& row) { return key(row) != key(*first); });
    std::array<uint64_t, kFigureCount> figures{};
    TimelineSum sum;
    for (const Row& row : std::span(first, end)) {
      for (const auto& [figure, value] :
           std::span(figures_).subspan(row.first_figure, row.figure_count))
        figures[figure] += value;
      if (first->remark == 0) first->remark = row.remark;
      if (end - first > 1) sum.add(row.timeline);
    }
    const std::vector<ledger::Sample> joined =
        end - first > 1 ? sum.samples() : std::vector<ledger::Sample>();
    const std::span<const ledger::Sample> timeline = end - first > 1 ? joined : first->timeline;
    for (size_t figure = 0; figure < kFigureCount; ++figure)
      figure_columns[figure]->add(figures[figure]);
    add_each(row_columns, {first->stack - std::exchange(last_stack, first->stack), first->group,
                           timeline.size(), numbers_[first->thread_origin], first->remark});
    uint32_t moment = 0;
    for (const ledger::Sample& sample : timeline) {
      add_each(sample_columns, {sample.moment - std::exchange(moment, sample.moment),
                                relative_to(figures[kAllocated], sample.outstanding.bytes),
                                relative_to(figures[kAllocations], sample.outstanding.blocks),
                                static_cast<uint64_t>(sample.error)});
    }
    first = end;
  }
}

void ModelWriter::write_process(JsonWriter& json, const Process& process) const {
  const ProcessProfile& profile = *process.profile;
  const ledger::Process& record = *profile.record;
  const auto by_moment = [&](auto&& figure_of) {
    std::vector<uint64_t> figures(record.moments.size());
    std::ranges::transform(record.moments, figures.begin(), figure_of);
    json.value(figures);
  };
  json.field("key", hex(record.stream, 16));
  json.field("label", printable(profile.label()));
  json.field("side", process.side);
  json.field("ending", printable(ending_phrase(record)));
  json.field("start", process.start_us);
  // As --at has it: a time after the whole run means its end, but a part that had ended held
  // nothing.
  json.field("outlasts", record.pid == profile.root->pid && record.ending != wire::Ending::kExec);
  json.key("times");
  by_moment([](const ledger::Moment& moment) { return moment.time_us; });
  json.key("resident");
  by_moment([](const ledger::Moment& moment) { return moment.resident_bytes; });
  json.key("parts").open("[");
  for (size_t part = 0; part < kPartCount && record.memory && record.memory->is_itemised; ++part) {
    json.object([&] {
      json.field("label", label_of(static_cast<Part>(part), record));
      json.key("bytes");
      by_moment([&](const ledger::Moment& moment) { return parts_of(moment.memory, 0)[part]; });
    });
  }
  json.close("]");
  json.key("peaks").array(profile.heaps, [&](const HeapTotal& total) {
    json.tuple(printable(total.heap->title()),
               record.moments.empty() ? 0 : moment_of_peak(*total.record));
  });
  json.key("marks").array(record.marks, [&](const ledger::Mark& mark) {
    json.tuple(record.moments[mark.moment].time_us, printable(mark.name));
  });
}

std::string ModelWriter::finish(const std::function<void(JsonWriter&)>& more_fields) {
  std::map<std::string, Column> columns;
  write_tree(columns);
  write_rows(columns);
  std::vector<const Group*> groups(groups_.size());
  for (const auto& [group, number] : groups_) groups[number] = &group;
  Output description;
  JsonWriter json(description);
  json.object([&] {
    json.field("texts", texts_);
    json.key("columns").array(columns, [&](const auto& column) { json.value(column.first); });
    json.key("processes").array(processes_, [&](const Process& process) {
      json.object([&] { write_process(json, process); });
    });
    json.key("groups").array(groups, [&](const Group* group) {
      json.object([&] {
        json.field("process", group->process);
        json.field("heap", printable(group->heap.title()));
        json.field("outermost", printable(group->heap.outermost));
        json.field("depth", group->heap.depth);
        json.field("scope", printable(group->scope));
        json.field("forCharts", group->for_charts);
      });
    });
    more_fields(json);
  });
  std::string plain = description.text();
  std::erase(plain, '\n');
  plain += '\n';
  for (auto& [name, column] : columns) column.append_to(plain);
  return deflated(plain);
}

}  // namespace heapledger::analysis
