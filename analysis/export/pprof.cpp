#include <absl/container/flat_hash_map.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "analysis/base/text.h"
#include "analysis/export/proto_writer.h"
#include "analysis/export/weighted_stacks.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

// Field numbers of profile.proto, by message.
enum ProfileField {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kStringTable,
  kTimeNanos = 9,
  kDurationNanos,
  kPeriodType,
  kPeriod,
  kDefaultSampleType = 14
};
enum ValueTypeField { kType = 1, kUnit };
enum SampleField { kLocationIds = 1, kValues, kLabel };
enum LabelField { kLabelKey = 1, kLabelText };
enum MappingField {
  kMappingId = 1,
  kMemoryStart,
  kMemoryLimit,
  kFileOffset,
  kMappingFile,
  kBuildId,
  kHasFunctions,
  kHasFiles,
  kHasLines,
  kHasInlines
};
enum LocationField { kLocationId = 1, kLocationMapping, kAddress, kLine };
enum LineField { kLineFunction = 1, kLineNumber };
enum FunctionField { kFunctionId = 1, kName, kSystemName, kFunctionFile };

class Gzip {
 public:
  explicit Gzip(Output& out) : out_(out) {
    constexpr int kWindowBitsWithGzipHeader = 15 + 16;
    deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, kWindowBitsWithGzipHeader, 8,
                 Z_DEFAULT_STRATEGY);
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { deflateEnd(&stream_); }

  // Empties `bytes`.
  void write(std::string& bytes, int flush) {
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    std::array<char, 65536> buffer;
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream_.avail_out = buffer.size();
      deflate(&stream_, flush);
      out_ << std::string_view(buffer.data(), buffer.size() - stream_.avail_out);
    } while (stream_.avail_out == 0);
    bytes.clear();
  }

 private:
  Output& out_;
  z_stream stream_{};
};

// A message's repeated fields may be interleaved, so each table entry is written on first use.
class PprofWriter {
 public:
  PprofWriter(Output& out, std::string_view default_type) : gzip_(out) {
    string_id("");
    for (const auto& [type, unit] : {std::pair("alloc_objects", "count"),
                                     {"alloc_space", "bytes"},
                                     {"inuse_objects", "count"},
                                     {"inuse_space", "bytes"}}) {
      add_value_type(kSampleType, type, unit);
    }
    add_value_type(kPeriodType, "space", "bytes");
    profile_.add_number(kDefaultSampleType, string_id(default_type));
  }

  void set_time(uint64_t unix_us, uint64_t duration_us) {
    profile_.add_number(kTimeNanos, unix_us * 1000);
    profile_.add_number(kDurationNanos, duration_us * 1000);
  }

  // Before the stacks of a process. The frames of those before it may be gone.
  void start(const ProcessProfile& process, uint64_t sample_bytes) {
    locations_of_frames_.clear();
    period_ = std::max(period_, sample_bytes);
    const std::vector<ledger::Module>& modules = process.frames->stacks(process.index).modules;
    const auto executable =
        std::ranges::find(modules, wire::ModuleRole::kExecutable, &ledger::Module::role);
    if (executable != modules.end())
      mapping_id(process.frames->modules().at(module_key(*executable)));
  }

  void add(const WeightedStack& weighted, const LiveSamples* source = nullptr) {
    weighted.expand(stack_);
    std::vector<uint64_t> locations;
    for (size_t first = 0, last = 0; last < stack_.size(); ++last) {
      if (stack_[last]->inlined) continue;
      locations.push_back(location_id(std::span(stack_).subspan(first, last + 1 - first)));
      first = last + 1;
    }
    // The differences wrap round into negative numbers.
    const std::array values = {weighted.allocated.blocks, weighted.allocated.bytes,
                               weighted.outstanding.blocks - weighted.before.blocks,
                               weighted.outstanding.bytes - weighted.before.bytes};
    if (values == decltype(values){}) return;
    std::vector<std::pair<int64_t, int64_t>> labels = {
        {string_id("scope"), string_id(weighted.scope())}};
    if (const std::optional<uint32_t> device = weighted.site->heap->device)
      labels.emplace_back(string_id("device"), string_id(cat(*device)));
    if (source != nullptr) {
      labels.emplace_back(string_id("program"), string_id(source->program));
      labels.emplace_back(string_id("pid"), string_id(cat(source->pid)));
    }
    {
      ProtoWriter sample(profile_, kSample);
      sample.add_packed(kLocationIds, locations);
      sample.add_packed(kValues, values);
      for (const auto& [key, text] : labels) {
        ProtoWriter label(sample, kLabel);
        label.add_number(kLabelKey, key);
        label.add_number(kLabelText, text);
      }
    }
    if (bytes_.size() > (size_t{1} << 20)) gzip_.write(bytes_, Z_NO_FLUSH);
  }

  void finish() {
    profile_.add_number(kPeriod, period_);
    gzip_.write(bytes_, Z_FINISH);
  }

 private:
  // Each mapping gets a range of its own, in which an address is the offset within the file. The
  // range follows from the build, so that a frame has the same address in every profile.
  static constexpr int kMappingShift = 36;

  uint64_t claim_range(const CodeModule& module) {
    uint64_t start = (module.identity >> (kMappingShift + 2) | 1) << kMappingShift;
    while (!used_ranges_.insert(start).second) start += uint64_t{1} << kMappingShift;
    return range_starts_.emplace_back(start);
  }

  int64_t string_id(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(std::string(text), strings_.size());
    if (is_new) profile_.add_string(kStringTable, printable(text));
    return entry->second;
  }

  void add_value_type(ProfileField field, std::string_view type, std::string_view unit) {
    const std::array ids = {string_id(type), string_id(unit)};
    ProtoWriter message(profile_, field);
    message.add_number(kType, ids[0]);
    message.add_number(kUnit, ids[1]);
  }

  uint64_t mapping_id(const CodeModule& module) {
    if (module.role == FrameRole::kGenerated || module.file->is_python()) return 0;
    const auto [entry, is_new] =
        mappings_.try_emplace(module_key(*module.file), mappings_.size() + 1);
    const uint64_t id = entry->second;
    if (!is_new) return id;
    const std::array ids = {string_id(module.file->path),
                            string_id(hex_bytes(module.file->build_id))};
    const uint64_t start = claim_range(module);
    ProtoWriter message(profile_, kMapping);
    message.add_number(kMappingId, id);
    message.add_number(kMemoryStart, start);
    message.add_number(kMemoryLimit, start + (uint64_t{1} << kMappingShift));
    message.add_number(kMappingFile, ids[0]);
    message.add_number(kBuildId, ids[1]);
    for (const MappingField field : {kHasFunctions, kHasFiles, kHasLines, kHasInlines})
      message.add_number(field, 1);
    return id;
  }

  uint64_t function_id(const Frame& frame) {
    const Function& function = *frame.function;
    const std::array ids = {string_id(frame_title(frame)), string_id(function.symbol),
                            string_id(frame.file)};
    const auto [entry, is_new] = functions_.try_emplace(ids, functions_.size() + 1);
    if (is_new) {
      ProtoWriter message(profile_, kFunction);
      message.add_number(kFunctionId, entry->second);
      message.add_number(kName, ids[0]);
      message.add_number(kSystemName, ids[1]);
      message.add_number(kFunctionFile, ids[2]);
    }
    return entry->second;
  }

  // `calls` are the frames of one address.
  uint64_t location_id(std::span<const Frame*> calls) {
    const Frame& outermost = *calls.back();
    uint64_t& known = locations_of_frames_[&outermost];
    if (known != 0) return known;
    const uint64_t mapping = mapping_id(*outermost.module);
    const uint64_t place =
        outermost.is_python() ? function_id(outermost) << 32 | outermost.line : outermost.offset;
    const auto [entry, is_new] = locations_.try_emplace({mapping, place}, locations_.size() + 1);
    known = entry->second;
    if (!is_new) return known;
    std::vector<uint64_t> functions;
    for (const Frame* frame : calls) functions.push_back(function_id(*frame));
    ProtoWriter message(profile_, kLocation);
    message.add_number(kLocationId, entry->second);
    message.add_number(kLocationMapping, mapping);
    if (!outermost.is_python())
      message.add_number(kAddress, range_starts_[mapping] + outermost.offset);
    for (size_t index = 0; index < calls.size(); ++index) {
      ProtoWriter line(message, kLine);
      line.add_number(kLineFunction, functions[index]);
      line.add_number(kLineNumber, calls[index]->line);
    }
    return entry->second;
  }

  Gzip gzip_;
  uint64_t period_ = 1;
  std::vector<uint64_t> range_starts_{0};  // By mapping.
  std::set<uint64_t> used_ranges_;
  std::string bytes_;
  ProtoWriter profile_{bytes_};
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::string, uint64_t> mappings_;
  absl::flat_hash_map<std::array<int64_t, 3>, uint64_t> functions_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> locations_;
  absl::flat_hash_map<const Frame*, uint64_t> locations_of_frames_;
  Stack stack_;
};

}  // namespace

void write_pprof(const std::vector<WeightedStack>& stacks, const Profile& newest, Output& out) {
  PprofWriter writer(out, "inuse_space");
  if (!newest.processes().empty()) {
    const ledger::Process& first = newest.ledger().processes.front();
    writer.set_time(first.start_unix_us, first.moments.empty() ? 0 : first.moments.back().time_us);
    uint64_t sample_bytes = 0;
    for (const ledger::Process& process : newest.ledger().processes)
      sample_bytes = std::max(sample_bytes, sample_bytes_of(process));
    writer.start(newest.processes().front(), sample_bytes);
  }
  for (const WeightedStack& stack : stacks) writer.add(stack);
  writer.finish();
}

void write_live_pprof(const std::function<void(const TakeSamples&)>& produce,
                      std::string_view default_type, Output& out) {
  PprofWriter writer(out, default_type);
  writer.set_time(
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1), 0);
  produce([&](const LiveSamples& samples) {
    writer.start(samples.process, samples.sample_bytes);
    for (const Site& site : samples.process.sites)
      writer.add({&samples.process, &site, site.allocated, site.outstanding, {}}, &samples);
  });
  writer.finish();
}

}  // namespace heapledger::analysis
