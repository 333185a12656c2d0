#include "analysis/export/pprof_writer.h"

#include <absl/container/flat_hash_map.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/base/text.h"
#include "analysis/export/proto_writer.h"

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

}  // namespace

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

  [[nodiscard]] size_t plain_bytes() const { return stream_.total_in; }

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
class PprofWriter::Tables {
 public:
  Tables(Output& out, std::string_view default_type) : gzip_(out) {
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

  void start(const FrameTable& frames, size_t process) {
    locations_of_frames_.clear();
    const std::vector<ledger::Module>& modules = frames.stacks(process).modules;
    const auto executable =
        std::ranges::find(modules, wire::ModuleRole::kExecutable, &ledger::Module::role);
    if (executable != modules.end()) mapping_id(frames.modules().at(module_key(*executable)));
  }

  std::vector<uint64_t> locations_in(const Stack& stack) {
    std::vector<uint64_t> locations;
    for (size_t first = 0, last = 0; last < stack.size(); ++last) {
      if (stack[last]->inlined) continue;
      locations.push_back(location_id(std::span(stack).subspan(first, last + 1 - first)));
      first = last + 1;
    }
    return locations;
  }

  uint64_t location_called(std::string_view name) {
    const uint64_t function = function_with({string_id(name), 0, 0});
    const auto [entry, is_new] = locations_.try_emplace({0, function << 32}, locations_.size() + 1);
    if (is_new) {
      ProtoWriter message(profile_, kLocation);
      message.add_number(kLocationId, entry->second);
      ProtoWriter(message, kLine).add_number(kLineFunction, function);
    }
    return entry->second;
  }

  void add(const std::vector<uint64_t>& locations, const Values& amounts,
           const PprofLabels& texts) {
    const std::array values = {amounts.allocated.blocks, amounts.allocated.bytes,
                               amounts.outstanding.blocks, amounts.outstanding.bytes};
    if (values == decltype(values){}) return;
    std::vector<std::pair<int64_t, int64_t>> labels;
    for (const auto& [key, text] : texts) labels.emplace_back(string_id(key), string_id(text));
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

  size_t finish(uint64_t sample_bytes) {
    profile_.add_number(kPeriod, std::max<uint64_t>(sample_bytes, 1));
    gzip_.write(bytes_, Z_FINISH);
    return gzip_.plain_bytes();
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
    return function_with(
        {string_id(frame_title(frame)), string_id(frame.function->symbol), string_id(frame.file)});
  }

  uint64_t function_with(const std::array<int64_t, 3>& ids) {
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
  uint64_t location_id(std::span<const Frame* const> calls) {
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
  std::vector<uint64_t> range_starts_{0};  // By mapping.
  std::set<uint64_t> used_ranges_;
  std::string bytes_;
  ProtoWriter profile_{bytes_};
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::string, uint64_t> mappings_;
  absl::flat_hash_map<std::array<int64_t, 3>, uint64_t> functions_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> locations_;
  absl::flat_hash_map<const Frame*, uint64_t> locations_of_frames_;
};

PprofWriter::PprofWriter(Output& out, std::string_view default_type)
    : tables_(std::make_unique<Tables>(out, default_type)) {}

PprofWriter::~PprofWriter() = default;

void PprofWriter::set_time(uint64_t unix_us, uint64_t duration_us) {
  tables_->set_time(unix_us, duration_us);
}

void PprofWriter::start(const FrameTable& frames, size_t process) {
  tables_->start(frames, process);
}

void PprofWriter::add(const Stack& stack, const Values& values, const PprofLabels& labels) {
  tables_->add(tables_->locations_in(stack), values, labels);
}

void PprofWriter::add_without_stack(std::string_view name, const Values& values,
                                    const PprofLabels& labels) {
  tables_->add({tables_->location_called(name)}, values, labels);
}

size_t PprofWriter::finish(uint64_t sample_bytes) { return tables_->finish(sample_bytes); }

}  // namespace heapledger::analysis
