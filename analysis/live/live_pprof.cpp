#include "analysis/live/live_pprof.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/base/text.h"
#include "analysis/export/pprof_writer.h"
#include "analysis/live/label_sets.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kMostProfileSites = 8000;      // Pyroscope takes 16,000 samples, and 4 MiB.
constexpr size_t kMostProfileLabelSets = 1000;  // It makes four series of each, and takes 5,000.
constexpr size_t kMostProfileBytes = 4'000'000;

// One stack, in all processes with the same labels.
struct StackSum {
  const PprofLabels* labels = nullptr;
  size_t process = 0;  // The first that has it, and its stack there.
  uint32_t stack = 0;
  Amount allocated{};
  Amount outstanding{};
  size_t rank = SIZE_MAX;  // The better of its places by those two.
};

class StackSums {
 public:
  StackSums(std::span<const LiveProcess> processes, const std::string& heap)
      : processes_(processes) {
    for (size_t index = 0; index < processes.size(); ++index) {
      processes[index].catch_up();
      processes[index].with_profile(Figures::kAmounts,
                                    [&](const LiveView& view) { add(index, view, heap); });
    }
    positions_.clear();
    rank_by(&StackSum::allocated);
    rank_by(&StackSum::outstanding);
  }

  // Returns its size before compression.
  size_t write(size_t most_sites, std::string_view default_type, Output& out) const {
    PprofWriter writer(out, default_type);
    writer.set_time(unix_time_us(), 0);
    std::vector<std::vector<const StackSum*>> by_process(processes_.size());
    std::map<const PprofLabels*, StackSum> rests;
    for (const StackSum& sum : sums_) {
      if (sum.rank < most_sites / 2 || sums_.size() <= most_sites) {
        by_process[sum.process].push_back(&sum);
        continue;
      }
      rests[sum.labels].allocated += sum.allocated;
      rests[sum.labels].outstanding += sum.outstanding;
    }
    for (size_t index = 0; index < processes_.size(); ++index)
      write_stacks(processes_[index], by_process[index], writer);
    for (const auto& [labels, rest] : rests)
      writer.add_without_stack("(smaller sites)", {rest.allocated, rest.outstanding}, *labels);
    return writer.finish(sample_bytes_);
  }

 private:
  static uint64_t unix_time_us() {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  }

  void add(size_t process, const LiveView& view, const std::string& heap) {
    const ledger::Process& record = *view.process.record;
    sample_bytes_ = std::max(sample_bytes_, sample_bytes_of(record));
    const LabelSet shared = label_set_of(record);
    std::map<std::pair<ScopeId, const Heap*>, const PprofLabels*> known;
    for (const Site& site : view.process.sites) {
      // Profiles are cumulative, so a site that came just now is in the next one.
      if (site.scope == kUnreadScope || !site.heap->is_chosen_by(heap)) continue;
      const PprofLabels*& labels = known[{site.scope, site.heap}];
      if (labels == nullptr) labels = labels_for(shared, view.scopes[site.scope].name, *site.heap);
      const auto [position, is_new] = positions_.try_emplace({labels, site.id}, sums_.size());
      if (is_new) sums_.push_back({labels, process, site.where.stack});
      sums_[position->second].allocated += site.allocated;
      sums_[position->second].outstanding += site.outstanding;
    }
  }

  const PprofLabels* labels_for(PprofLabels labels, const std::string& scope, const Heap& heap) {
    labels.emplace_back("scope", scope);
    if (heap.device) labels.emplace_back("device", cat(*heap.device));
    if (label_sets_.size() >= kMostProfileLabelSets && !label_sets_.contains(labels))
      labels = {{"service", kOtherLabel}};
    return &*label_sets_.insert(std::move(labels)).first;
  }

  void rank_by(Amount StackSum::*figure) {
    std::vector<StackSum*> order;
    order.reserve(sums_.size());
    for (StackSum& sum : sums_) order.push_back(&sum);
    std::ranges::stable_sort(order, std::greater(),
                             [&](const StackSum* sum) { return (sum->*figure).bytes; });
    for (size_t place = 0; place < order.size() && (order[place]->*figure).bytes != 0; ++place)
      order[place]->rank = std::min(order[place]->rank, place);
  }

  static void write_stacks(const LiveProcess& process, std::span<const StackSum* const> sums,
                           PprofWriter& writer) {
    std::vector<uint32_t> stacks;
    for (const StackSum* sum : sums) stacks.push_back(sum->stack);
    if (stacks.empty()) return;
    process.with_frames(stacks, [&](const FrameTable& frames) {
      writer.start(frames, 0);
      for (const StackSum* sum : sums)
        writer.add(frames.stack(0, sum->stack), {sum->allocated, sum->outstanding}, *sum->labels);
    });
  }

  std::span<const LiveProcess> processes_;
  std::set<PprofLabels> label_sets_;
  std::map<std::pair<const PprofLabels*, uint64_t>, size_t> positions_;
  std::vector<StackSum> sums_;
  uint64_t sample_bytes_ = 0;
};

}  // namespace

std::string live_pprof(std::span<const LiveProcess> processes, std::string_view default_type,
                       const std::string& heap, bool is_whole) {
  const StackSums sums(processes, heap);
  for (size_t most_sites = is_whole ? SIZE_MAX : kMostProfileSites;; most_sites /= 2) {
    Output out;
    if (sums.write(most_sites, default_type, out) <= kMostProfileBytes || is_whole ||
        most_sites == 0)
      return out.text();
  }
}

}  // namespace heapledger::analysis
