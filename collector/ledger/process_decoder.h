// Builds one process from its records, and trusts none of them.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "collector/ledger/chunk_reader.h"
#include "collector/ledger/chunk_writer.h"
#include "collector/ledger/ledger.h"
#include "collector/ledger/limits.h"
#include "collector/ledger/stored_records.h"
#include "collector/ledger/timeline.h"

namespace heapledger::ledger {

struct DecoderOptions {
  size_t max_sites = kMaxSites;
  // A process whose timelines would take this much more than coarse ones gets coarse ones.
  size_t max_detail_bytes = SIZE_MAX;
  // If not, the tables only ever grow.
  bool may_start_over = true;
  // Called in the middle of apply(), when the process is as the Reply left it.
  std::function<void(const wire::Reply&)> on_reply{};
};

class ProcessDecoder {
 public:
  explicit ProcessDecoder(uint64_t stream, DecoderOptions options = {})
      : options_(std::move(options)) {
    process_.stream = stream;
  }

  // Applies a chunk's records up to the first bad item. The process stays usable either way.
  absl::Status apply(Bytes payload);

  // For a heap with a device_uuid: it holds that much from the next Tick on.
  void set_measured_bytes(uint32_t heap, uint64_t bytes);

  // For what only the collector knows.
  SeenOutside& outside() { return process_.outside; }
  Origin& origin() { return process_.origin; }

  // How many Process records there were. Each starts the tables anew.
  [[nodiscard]] uint32_t starts() const { return starts_; }
  // About how much memory the process takes here.
  [[nodiscard]] size_t footprint() const;
  [[nodiscard]] bool has_ticked() const { return has_ticked_; }
  // Whether sites or counters have come that no Tick has closed.
  [[nodiscard]] bool is_mid_update() const { return is_mid_update_; }
  // The last tick; all zero before the first.
  [[nodiscard]] const Moment& now() const { return now_; }

  // Everything but the moments, the marks and the timelines is up to date.
  [[nodiscard]] const Process& process() const { return process_; }
  // Brings those up to date too, in time linear in the sites.
  Process& settled_process();
  // The compact form of everything so far, half an update included, after which the stream may go
  // on.
  void encode(ChunkWriter& writer);
  // The programs of the Spawn records. They matter only while recording, and are not stored.
  [[nodiscard]] const std::vector<std::string>& spawned() const { return spawned_; }

 private:
  // The latest item for each site since the last clear().
  template <class Item>
  struct Pending {
    void put(const Item& item);
    [[nodiscard]] bool has(uint32_t site) const {
      return site < position_of_site.size() && position_of_site[site] != 0;
    }
    void clear();

    std::vector<Item> items;
    std::vector<uint32_t> position_of_site;  // Counted from 1.
  };

  // Each of these returns what is wrong with the item, or null.
  using Fault = const char*;
  Fault take(const wire::Process& item);
  Fault take(const wire::Module& item);
  Fault take(const wire::Name& item);
  Fault take(const wire::Location& item);
  Fault take(const wire::Node& item);
  Fault take(const wire::Site& item);
  Fault take(const wire::Counter& item);
  Fault take(const wire::Tick& item);
  Fault take(const wire::Classes& item);
  Fault take(const wire::Scan& item);
  Fault take(const wire::Memory& item);
  Fault take(const wire::Finding& item);
  Fault take(const wire::Victim& item);
  Fault take(const wire::Note& item);
  Fault take(const wire::End& item);
  Fault take(const wire::Spawn& item);
  Fault take(const wire::ModeSet& item);
  Fault take(const wire::Uncertainty& item);
  Fault take(const wire::Reply& item);
  Fault take(const wire::Heap& item);
  Fault take(const wire::Peak& item);
  Fault take(const wire::Older& item);
  Fault take(const wire::Mark& item);
  Fault take(const wire::Resident& item);
  Fault take(const wire::Holder& item);
  Fault take(const wire::Shortage& item);
  Fault take(const Snapshot& item);
  Fault take(const Outside& item);
  Fault take(const PastMoment& item);
  Fault take(const PastTotals& item);
  Fault take(const PastSample& item);

  absl::Status apply(const Record& record);
  template <class Item>
  absl::Status take_all(Bytes body, const char* record_name);
  void keep_unknown(const Record& record);
  [[nodiscard]] bool is_heap(uint32_t number) const;
  [[nodiscard]] bool is_site(uint32_t number) const;
  [[nodiscard]] bool can_be_scanned(const Site& site) const;
  bool sum_counters();
  [[nodiscard]] bool classes_add_up() const;
  void forget_scan();
  void sample_changed_sites();
  Residence& residence_of(uint32_t site);

  DecoderOptions options_;
  Process process_;
  Timeline timeline_;
  Moment now_;
  Pending<wire::Counter> counters_;
  Pending<wire::Uncertainty> uncertainties_;
  Pending<wire::Classes> classes_;
  std::vector<wire::Holder> holders_;
  Pending<wire::Resident> residents_;
  std::vector<Amount> reported_peaks_{process_.heaps.size()};  // By heap, like the next.
  std::vector<Totals> next_totals_{process_.heaps.size()};
  std::vector<std::string> spawned_;
  size_t other_bytes_ = 0;  // Of strings, victims and timelines.
  size_t detail_bytes_ = 0;
  size_t unknown_bytes_ = 0;
  uint32_t starts_ = 0;
  bool has_ticked_ = false;
  bool is_mid_update_ = false;
};

}  // namespace heapledger::ledger
