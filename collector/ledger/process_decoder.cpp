#include "collector/ledger/process_decoder.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <initializer_list>

#include "collector/ledger/process_encoder.h"
#include "collector/wire/codec.h"
#include "collector/wire/options.h"

namespace heapledger::ledger {
namespace {

constexpr const char* kTooMany = "goes over the limit for its kind";
constexpr const char* kTextTooLong = "has a string that goes over the limit";
constexpr const char* kUndefinedStack = "refers to a stack that is not defined";
constexpr const char* kUndefinedSite = "refers to a site that is not defined";
constexpr const char* kUndefinedHeap = "refers to a heap that is not defined";
constexpr const char* kUndefinedName = "refers to a name that is not defined";
constexpr const char* kAfterTick = "comes after a Tick";

bool fits(std::initializer_list<std::string_view> texts) {
  return std::all_of(texts.begin(), texts.end(),
                     [](std::string_view text) { return text.size() <= kMaxTextBytes; });
}

bool add_without_overflow(Amount& sum, const Amount& part) {
  return !__builtin_add_overflow(sum.bytes, part.bytes, &sum.bytes) &&
         !__builtin_add_overflow(sum.blocks, part.blocks, &sum.blocks);
}

// Bounded, so that it can be turned back into an integer.
float narrowed_error(uint64_t bytes) {
  return static_cast<float>(std::min(bytes, uint64_t{1} << 62));
}

template <class T>
size_t bytes_of(const std::vector<T>& items) {
  return items.capacity() * sizeof(T);
}

size_t bytes_of(const Samples& samples) { return samples.allocated_bytes(); }

}  // namespace

template <class Item>
void ProcessDecoder::Pending<Item>::put(const Item& item) {
  if (position_of_site.size() <= item.site) position_of_site.resize(item.site + 1);
  uint32_t& position = position_of_site[item.site];
  if (position == 0) {
    items.push_back(item);
    position = static_cast<uint32_t>(items.size());
  } else {
    items[position - 1] = item;
  }
}

template <class Item>
void ProcessDecoder::Pending<Item>::clear() {
  for (const Item& item : items) position_of_site[item.site] = 0;
  items.clear();
}

absl::Status ProcessDecoder::apply(Bytes payload) {
  for (Record record; !payload.empty();) {
    if (!take_record(payload, record)) return absl::DataLossError("a record overruns its chunk");
    if (absl::Status status = apply(record); !status.ok()) return status;
  }
  return absl::OkStatus();
}

void ProcessDecoder::set_measured_bytes(uint32_t heap, uint64_t bytes) {
  const auto site =
      std::ranges::find(process_.sites, heap, [](const Site& other) { return other.where.heap; });
  if (site == process_.sites.end() || site->outstanding.bytes == bytes) return;
  process_.heaps[heap].coverage = wire::Coverage::kComplete;
  const uint64_t rise = bytes - std::min(bytes, site->outstanding.bytes);
  counters_.put({static_cast<uint32_t>(site - process_.sites.begin()),
                 {site->allocated.bytes + rise, site->allocated.blocks + (rise != 0 ? 1 : 0)},
                 {bytes, bytes != 0 ? 1U : 0U}});
}

Process& ProcessDecoder::settled_process() {
  timeline_.settle(process_);
  return process_;
}

size_t ProcessDecoder::footprint() const {
  // The process has a copy of the timeline.
  return other_bytes_ + unknown_bytes_ + 2 * timeline_.footprint() + bytes_of(process_.modules) +
         bytes_of(process_.locations) + bytes_of(process_.nodes) + bytes_of(process_.sites) +
         bytes_of(process_.findings) + bytes_of(counters_.items) + bytes_of(uncertainties_.items) +
         bytes_of(classes_.items) + bytes_of(process_.classes) + bytes_of(holders_) +
         bytes_of(process_.holders) + bytes_of(process_.residences);
}

void ProcessDecoder::encode(ChunkWriter& writer) {
  encode_process(settled_process(), writer);
  for (const wire::Counter& counter : counters_.items) writer.add(counter);
  for (const wire::Uncertainty& uncertainty : uncertainties_.items) writer.add(uncertainty);
  for (const wire::Classes& classes : classes_.items) writer.add(classes);
  for (const wire::Holder& holder : holders_) writer.add(holder);
  for (const wire::Resident& resident : residents_.items) writer.add(resident);
  for (uint32_t heap = 1; heap < reported_peaks_.size(); ++heap) {
    writer.add(wire::Peak{heap, reported_peaks_[heap]});
  }
  writer.flush();
}

absl::Status ProcessDecoder::apply(const Record& record) {
  using enum wire::RecordType;
  if (record.type >= kLocation && record.type <= kTick) is_mid_update_ = record.type != kTick;
  if (record.type == Snapshot::kType) return take_all<Snapshot>(record.body, "Snapshot");
  if (record.type == Outside::kType) return take_all<Outside>(record.body, "Outside");
  if (record.type == PastMoment::kType) return take_all<PastMoment>(record.body, "PastMoment");
  if (record.type == PastTotals::kType) return take_all<PastTotals>(record.body, "PastTotals");
  if (record.type == PastSample::kType) return take_all<PastSample>(record.body, "PastSample");
  switch (record.type) {
    case kProcess:
      return take_all<wire::Process>(record.body, "Process");
    case kModule:
      return take_all<wire::Module>(record.body, "Module");
    case kName:
      return take_all<wire::Name>(record.body, "Name");
    case kLocation:
      return take_all<wire::Location>(record.body, "Location");
    case kNode:
      return take_all<wire::Node>(record.body, "Node");
    case kSite:
      return take_all<wire::Site>(record.body, "Site");
    case kCounter:
      return take_all<wire::Counter>(record.body, "Counter");
    case kTick:
      return take_all<wire::Tick>(record.body, "Tick");
    case kClasses:
      return take_all<wire::Classes>(record.body, "Classes");
    case kScan:
      return take_all<wire::Scan>(record.body, "Scan");
    case kMemory:
      return take_all<wire::Memory>(record.body, "Memory");
    case kFinding:
      return take_all<wire::Finding>(record.body, "Finding");
    case kVictim:
      return take_all<wire::Victim>(record.body, "Victim");
    case kNote:
      return take_all<wire::Note>(record.body, "Note");
    case kEnd:
      return take_all<wire::End>(record.body, "End");
    case kSpawn:
      return take_all<wire::Spawn>(record.body, "Spawn");
    case kModeSet:
      return take_all<wire::ModeSet>(record.body, "ModeSet");
    case kUncertainty:
      return take_all<wire::Uncertainty>(record.body, "Uncertainty");
    case kReply:
      return take_all<wire::Reply>(record.body, "Reply");
    case kHeap:
      return take_all<wire::Heap>(record.body, "Heap");
    case kPeak:
      return take_all<wire::Peak>(record.body, "Peak");
    case kMark:
      return take_all<wire::Mark>(record.body, "Mark");
    case kHolder:
      return take_all<wire::Holder>(record.body, "Holder");
    case kResident:
      return take_all<wire::Resident>(record.body, "Resident");
    case kShortage:
      return take_all<wire::Shortage>(record.body, "Shortage");
    case kOlder:
      return take_all<wire::Older>(record.body, "Older");
    case kHello:
      return absl::OkStatus();
    default:
      keep_unknown(record);
      return absl::OkStatus();
  }
}

void ProcessDecoder::keep_unknown(const Record& record) {
  const size_t bytes = sizeof(UnknownRecord) + record.body.size();
  if (unknown_bytes_ + bytes > kMaxUnknownBytes) return;
  unknown_bytes_ += bytes;
  process_.unknown_records.push_back({record.type, {record.body.begin(), record.body.end()}});
}

bool ProcessDecoder::is_heap(uint32_t number) const {
  return number != 0 && number < process_.heaps.size();
}

bool ProcessDecoder::is_site(uint32_t number) const {
  return number != 0 && number < process_.sites.size();
}

bool ProcessDecoder::can_be_scanned(const Site& site) const {
  return process_.heaps[site.where.heap].can_be_scanned;
}

template <class Item>
absl::Status ProcessDecoder::take_all(Bytes body, const char* record_name) {
  Fault fault = nullptr;
  if (starts_ == 0 && Item::kType != wire::RecordType::kProcess) {
    fault = "comes before its Process record";
  }
  while (fault == nullptr && !body.empty()) {
    Item item;
    fault = wire::decode(body, item) ? take(item) : "ends early or has a value out of range";
  }
  if (fault == nullptr) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a ", record_name, " record ", fault));
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Process& item) {
  if (item.max_frames == 0 || item.max_frames > wire::kMostFrames) {
    return "has a stack depth outside the limit";
  }
  const auto& [service, labels, host, folder, cgroups, mounts] = item.origin;
  if (!fits({item.allocator, item.glibc_version, service, labels, host, folder, cgroups, mounts}))
    return kTextTooLong;
  if (starts_ != 0 && !options_.may_start_over) return "comes twice on one connection";
  const uint32_t starts = starts_ + 1;
  *this = ProcessDecoder(process_.stream, options_);
  starts_ = starts;
  process_.pid = item.pid;
  process_.parent_pid = item.parent_pid;
  process_.forked_from = item.forked_from;
  process_.start_unix_us = item.start_unix_us;
  process_.mode = item.mode;
  process_.max_frames = item.max_frames;
  process_.elf_machine = item.elf_machine;
  process_.allocator = item.allocator;
  process_.glibc_version = item.glibc_version;
  process_.is_joined_late = item.is_joined_late;
  process_.older_resident_bytes = item.older_resident_bytes;
  process_.origin = {std::string(service), std::string(labels),  std::string(host),
                     std::string(folder),  std::string(cgroups), std::string(mounts)};
  for (std::string_view rest = item.command; !rest.empty();) {
    process_.command.emplace_back(wire::take_until(rest, '\0'));
  }
  other_bytes_ = item.command.size() + bytes_of(process_.command);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Heap& item) {
  std::vector<Heap>& heaps = process_.heaps;
  if (item.number == 0 || item.number > heaps.size()) return "is out of sequence";
  if (item.number < heaps.size()) {
    if (item.name != heaps[item.number].name) return "gives a heap another name";
    heaps[item.number].coverage = item.coverage;
    return nullptr;
  }
  if (item.number > wire::kMostHeaps) return kTooMany;
  if (item.name.empty()) return "has no name";
  if (!fits({item.name, item.device_uuid})) return kTextTooLong;
  if (item.within >= item.number) return kUndefinedHeap;
  other_bytes_ += sizeof(Heap) + item.name.size() + item.device_uuid.size();
  heaps.push_back(declared_heap(item));
  heaps.back().timeline.resize(process_.moments.size());
  reported_peaks_.emplace_back();
  next_totals_.emplace_back();
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Module& item) {
  if (process_.modules.size() > kMaxModules) return kTooMany;
  if (!fits({item.path, item.soname, item.build_id})) return kTextTooLong;
  other_bytes_ += item.path.size() + item.soname.size() + item.build_id.size();
  process_.modules.push_back({std::string(item.path), std::string(item.soname),
                              std::string(item.build_id), item.role, item.file_bytes,
                              item.modified_ns});
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Name& item) {
  if (process_.names.size() > kMaxNames) return kTooMany;
  if (!fits({item.text})) return kTextTooLong;
  other_bytes_ += sizeof(std::string) + item.text.size();
  process_.names.emplace_back(item.text);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Location& item) {
  if (process_.locations.size() > kMaxLocations) return kTooMany;
  if (item.module >= process_.modules.size()) return "refers to a module that is not defined";
  if (item.function >= process_.names.size()) return kUndefinedName;
  process_.locations.push_back(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Node& item) {
  const auto number = static_cast<uint32_t>(process_.nodes.size());
  if (number > kMaxNodes) return kTooMany;
  if (item.caller_distance > number) return "refers to a caller that is not defined";
  if (item.location >= process_.locations.size()) return "refers to a location that is not defined";
  process_.nodes.push_back(
      {item.caller_distance == 0 ? 0 : number - item.caller_distance, item.location});
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Site& item) {
  if (process_.sites.size() > options_.max_sites) return "goes over the limit on sites";
  if (std::max(item.stack, item.thread_origin) >= process_.nodes.size()) return kUndefinedStack;
  if (!is_heap(item.heap)) return kUndefinedHeap;
  process_.sites.emplace_back().where = item;
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Counter& item) {
  if (!is_site(item.site)) return kUndefinedSite;
  if (item.outstanding.bytes > item.allocated.bytes ||
      item.outstanding.blocks > item.allocated.blocks) {
    return "has more outstanding than was allocated";
  }
  counters_.put(item);
  if (uncertainties_.has(item.site)) uncertainties_.put({item.site, 0, 0});
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Uncertainty& item) {
  if (!counters_.has(item.site)) return "does not follow its site's Counter";
  uncertainties_.put(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Peak& item) {
  if (!is_heap(item.heap)) return kUndefinedHeap;
  reported_peaks_[item.heap] = item.amount;
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Older& item) {
  if (!is_heap(item.heap)) return kUndefinedHeap;
  process_.heaps[item.heap].older_bytes_freed =
      item.is_known ? std::optional(item.freed_bytes) : std::nullopt;
  return nullptr;
}

// Works out next_totals_. False if one is impossible.
bool ProcessDecoder::sum_counters() {
  std::ranges::transform(process_.heaps, next_totals_.begin(), &Heap::totals);
  for (const wire::Counter& counter : counters_.items) {
    const Site& site = process_.sites[counter.site];
    Totals& totals = next_totals_[site.where.heap];
    totals.allocated += {counter.allocated.bytes - site.allocated.bytes,
                         counter.allocated.blocks - site.allocated.blocks};  // Modulo 2^64.
    totals.outstanding.bytes -= site.outstanding.bytes;
    totals.outstanding.blocks -= site.outstanding.blocks;
  }
  return std::ranges::all_of(counters_.items, [this](const wire::Counter& counter) {
    const uint32_t heap = process_.sites[counter.site].where.heap;
    return add_without_overflow(next_totals_[heap].outstanding, counter.outstanding);
  });
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Tick& item) {
  if (!sum_counters()) return "has an impossible total";
  now_ = {std::max(now_.time_us, item.time_us), item.resident_bytes, now_.memory};
  has_ticked_ = true;
  timeline_.add_tick(now_, next_totals_);
  for (const wire::Counter& counter : counters_.items) {
    Site& site = process_.sites[counter.site];
    if (process_.scan && can_be_scanned(site) && site.outstanding != counter.outstanding) {
      forget_scan();
    }
    site.allocated = counter.allocated;
    site.outstanding = counter.outstanding;
    site.allocated_error = site.outstanding_error = 0;
  }
  for (const wire::Uncertainty& uncertainty : uncertainties_.items) {
    Site& site = process_.sites[uncertainty.site];
    site.allocated_error = narrowed_error(uncertainty.allocated_bytes);
    site.outstanding_error = narrowed_error(uncertainty.outstanding_bytes);
  }
  sample_changed_sites();
  counters_.clear();
  uncertainties_.clear();
  for (size_t number = 1; number < process_.heaps.size(); ++number) {
    Heap& heap = process_.heaps[number];
    heap.totals = next_totals_[number];
    for (const Amount& peak : {heap.totals.outstanding, reported_peaks_[number]}) {
      if (peak.bytes >= heap.peak.bytes) heap.peak = peak;
    }
  }
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Mark& item) {
  if (timeline_.size() == 0) return "comes before the first Tick";
  if (!fits({item.name})) return kTextTooLong;
  if (process_.marks.size() == wire::kMostMarks) return nullptr;
  process_.marks.push_back({timeline_.mark(), item.time_us, std::string(item.name)});
  other_bytes_ += sizeof(Mark) + item.name.size();
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const PastTotals& item) {
  if (has_ticked_) return kAfterTick;
  if (!is_heap(item.heap)) return kUndefinedHeap;
  next_totals_[item.heap] = {item.allocated, item.outstanding};
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const PastMoment& item) {
  if (has_ticked_) return kAfterTick;
  if (item.time_us < now_.time_us) return "is out of sequence";
  now_ = {item.time_us, item.resident_bytes, item.memory};
  return timeline_.restore(now_, next_totals_) ? nullptr : kTooMany;
}

ProcessDecoder::Fault ProcessDecoder::take(const PastSample& item) {
  if (has_ticked_) return kAfterTick;
  if (!is_site(item.site)) return kUndefinedSite;
  if (item.moment >= timeline_.size()) return "refers to a moment that is not defined";
  Samples& samples =
      item.is_resident ? residence_of(item.site).timeline : process_.sites[item.site].timeline;
  if (!samples.empty() && item.moment <= samples.back().moment) return "is out of sequence";
  other_bytes_ -= bytes_of(samples);
  samples.push_back({item.moment, narrowed_error(item.error_bytes), item.outstanding});
  other_bytes_ += bytes_of(samples);
  return nullptr;
}

void ProcessDecoder::sample_changed_sites() {
  for (const wire::Counter& counter : counters_.items) {
    Site& site = process_.sites[counter.site];
    other_bytes_ -= bytes_of(site.timeline);
    detail_bytes_ -= timeline_.bytes_for_detail(site);
    timeline_.sample(site.timeline, site.outstanding, site.outstanding_error);
    other_bytes_ += bytes_of(site.timeline);
    detail_bytes_ += timeline_.bytes_for_detail(site);
  }
  if (detail_bytes_ <= options_.max_detail_bytes) return;
  detail_bytes_ = 0;
  for (const Site& site : process_.sites) other_bytes_ -= bytes_of(site.timeline);
  timeline_.coarsen(process_);
  for (const Site& site : process_.sites) other_bytes_ += bytes_of(site.timeline);
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Classes& item) {
  if (!is_site(item.site)) return kUndefinedSite;
  if (!can_be_scanned(process_.sites[item.site])) return "is about a heap that cannot be scanned";
  classes_.put(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Holder& item) {
  if (!is_site(item.site) || item.holding_site >= process_.sites.size()) return kUndefinedSite;
  if (item.module >= process_.modules.size()) return "refers to a module that is not defined";
  if (item.name >= process_.names.size()) return kUndefinedName;
  if (holders_.size() >= process_.sites.size() * wire::kLongestHolderPath) return kTooMany;
  holders_.push_back(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Scan& item) {
  forget_scan();
  if (classes_add_up()) {
    process_.scan = item;
    process_.holders = std::move(holders_);
    std::ranges::stable_sort(process_.holders, {}, &wire::Holder::site);
    process_.classes = std::move(classes_.items);
    std::ranges::sort(process_.classes, {}, &wire::Classes::site);
  } else {
    take(wire::Note{
        wire::NoteKind::kNoScan,
        "The leak scan is left out: its classes did not add up to what was outstanding."});
  }
  classes_ = {};
  holders_ = {};
  return nullptr;
}

bool ProcessDecoder::classes_add_up() const {
  std::vector<Amount> by_heap(process_.heaps.size());
  for (const wire::Classes& classes : classes_.items) {
    Amount sum;
    for (const Amount& part : {classes.definitely_lost, classes.indirectly_lost,
                               classes.possibly_lost, classes.still_reachable}) {
      if (!add_without_overflow(sum, part)) return false;
    }
    const Site& site = process_.sites[classes.site];
    if (sum != site.outstanding) return false;
    by_heap[site.where.heap] += sum;
  }
  return std::ranges::equal(process_.heaps, by_heap, [](const Heap& heap, const Amount& sum) {
    return !heap.can_be_scanned || heap.totals.outstanding == sum;
  });
}

// A scan describes one moment, and says nothing once a scanned heap has changed.
void ProcessDecoder::forget_scan() {
  process_.holders = {};
  process_.scan.reset();
  process_.classes = std::vector<wire::Classes>();
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Resident& item) {
  if (!is_site(item.site)) return kUndefinedSite;
  residents_.put(item);
  return nullptr;
}

Residence& ProcessDecoder::residence_of(uint32_t site) {
  std::vector<Residence>& all = process_.residences;
  const auto place = std::ranges::lower_bound(all, site, {}, &Residence::site);
  return place != all.end() && place->site == site ? *place : *all.insert(place, {site});
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Memory& item) {
  for (const Residence& residence : process_.residences)
    process_.sites[residence.site].resident_bytes.reset();
  for (const wire::Resident& resident : residents_.items) {
    process_.sites[residence_of(resident.site).site].resident_bytes = resident.bytes;
  }
  residents_.clear();
  process_.memory = now_.memory = item;
  if (!has_ticked_) return nullptr;
  timeline_.set_memory(item);
  for (Residence& residence : process_.residences) {
    other_bytes_ -= bytes_of(residence.timeline);
    timeline_.sample(residence.timeline,
                     {process_.sites[residence.site].resident_bytes.value_or(0), 0}, 0);
    other_bytes_ += bytes_of(residence.timeline);
  }
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Finding& item) {
  if (item.number == 0 || item.number > process_.findings.size() + 1) return "is out of sequence";
  if (item.number > kMaxFindings) return kTooMany;
  if (!fits({item.damaged_bytes})) return kTextTooLong;
  if (std::max({item.allocated.stack, item.allocated.thread_origin, item.freed_stack,
                item.accessed_stack, item.noticed_stack}) >= process_.nodes.size()) {
    return kUndefinedStack;
  }
  if (item.allocated.heap >= process_.heaps.size()) return kUndefinedHeap;
  if (item.number > process_.findings.size()) process_.findings.emplace_back();
  Finding& finding = process_.findings[item.number - 1];
  finding.facts = item;
  finding.facts.damaged_bytes = {};
  other_bytes_ -= finding.damaged_bytes.capacity();
  finding.damaged_bytes = item.damaged_bytes;
  other_bytes_ += finding.damaged_bytes.capacity();
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Victim& item) {
  if (item.finding == 0 || item.finding > process_.findings.size()) {
    return "refers to a finding that is not defined";
  }
  if (item.allocated_stack >= process_.nodes.size()) return kUndefinedStack;
  std::vector<wire::Victim>& victims = process_.findings[item.finding - 1].victims;
  if (victims.size() == kMaxVictims) return nullptr;
  victims.push_back(item);
  other_bytes_ += sizeof item;
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Shortage& item) {
  if (item.number == 0 || item.number > wire::kMostShortages) return kTooMany;
  if (std::max(item.request.stack, item.request.thread_origin) >= process_.nodes.size())
    return kUndefinedStack;
  if (!is_heap(item.request.heap)) return kUndefinedHeap;
  std::erase_if(process_.shortages,
                [&](const wire::Shortage& known) { return known.number == item.number; });
  process_.shortages.push_back(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Note& item) {
  if (!fits({item.text, item.subject})) return kTextTooLong;
  if (process_.notes.size() < kMaxNotes) {
    process_.notes.push_back({item.kind, std::string(item.text), std::string(item.subject)});
    other_bytes_ += item.text.size() + item.subject.size();
  }
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::End& item) {
  if (!fits({item.next_program})) return kTextTooLong;
  process_.ending = item.how;
  process_.status = item.status;
  process_.next_program = item.next_program;
  process_.made_final_sweep = item.made_final_sweep;
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::Spawn& item) {
  if (!fits({item.program})) return kTextTooLong;
  if (spawned_.size() == kMaxSpawns) return nullptr;
  spawned_.emplace_back(item.program);
  other_bytes_ += item.program.size();
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const wire::ModeSet& item) {
  std::vector<wire::ModeSet>& changes = process_.mode_changes;
  if (changes.size() == kMaxModeChanges) changes.erase(changes.begin() + kMaxModeChanges / 2);
  changes.push_back(item);
  return nullptr;
}

// NOLINTNEXTLINE(readability-make-member-function-const): the callback may change the decoder.
ProcessDecoder::Fault ProcessDecoder::take(const wire::Reply& item) {
  if (!fits({item.refusal})) return kTextTooLong;
  if (options_.on_reply) options_.on_reply(item);
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const Outside& item) {
  if (!fits({item.cgroups})) return kTextTooLong;
  process_.outside = {item.pid, std::string(item.cgroups), item.limit, item.memory_kill};
  return nullptr;
}

ProcessDecoder::Fault ProcessDecoder::take(const Snapshot& item) {
  process_.is_snapshot = item.is_snapshot;
  return nullptr;
}

}  // namespace heapledger::ledger
