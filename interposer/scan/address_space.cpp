#include "interposer/scan/address_space.h"

#include <algorithm>
#include <array>
#include <new>

#include "collector/wire/option_values.h"
#include "interposer/platform/mincore.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger {
namespace {

using Region = AddressSpace::Region;
using Kind = Region::Kind;

constexpr size_t kPagesPerBatch = 1024;
constexpr size_t kLargestReadWhole = size_t{16} << 20;

bool is_shared_memory(std::string_view name) {
  return name.starts_with("/dev/zero") || name.starts_with("/dev/shm/") ||
         name.starts_with("/SYSV") || name.starts_with("/memfd:");
}

bool is_device(std::string_view name) {
  return (name.starts_with("/dev/") && !is_shared_memory(name)) || name.starts_with("/dmabuf");
}

Kind kind_of(std::string_view name) {
  if (name.empty() || name.starts_with("[anon") || name.starts_with("[stack:")) {
    return Kind::kAnonymous;
  }
  if (name == "[heap]") return Kind::kBreak;
  if (name == "[stack]") return Kind::kFirstStack;
  // Reading a device's memory may have effects.
  return name.starts_with('/') && !is_device(name) ? Kind::kFile : Kind::kSpecial;
}

void add_detail(Region& region, std::string_view line) {
  const std::string_view label = wire::take_until(line, ':');
  const auto bytes = [&] {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    return number_in_field(line, 0) << 10;
  };
  if (label == "Rss") region.resident_bytes = bytes();
  if (label == "Private_Hugetlb" || label == "Shared_Hugetlb") region.resident_bytes += bytes();
  if (label == "Swap") region.swapped_bytes = bytes();
  const auto has_flag = [&](std::string_view flag) {
    return label == "VmFlags" && line.find(flag) != std::string_view::npos;
  };
  if (label == "VmFlags") {
    region.is_lost_at_fork = has_flag(" dc") || has_flag(" wf");
    region.may_block_a_fork = has_flag(" um") || has_flag(" uw") || has_flag(" ui");
  }
  // A private copy of a file's page, or shared memory that may be made writable.
  region.may_have_been_written |=
      region.shared ? !region.is_on_disk && has_flag(" mw") : label == "Anonymous" && bytes() != 0;
}

// Through thread-self, because the process's own files are empty once its first thread has left.
// Small kernels lack the file with the details.
Buffer<Region> read_regions() {
  Buffer<Region> regions;
  std::array<char, 4096> scratch;
  for (const char* path : {"/proc/thread-self/smaps", "/proc/thread-self/maps"}) {
    const bool was_read = File(path).for_each_line(scratch, [&](std::string_view line) {
      if (line.empty() || line[0] < 'A' || line[0] > 'Z') {
        regions.push_back(Region::parse(line));
      } else if (!regions.empty()) {
        add_detail(regions.back(), line);
      }
    });
    if (was_read && !regions.failed()) break;
    regions.resize(0);
  }
  return regions;
}

size_t unused_bytes(const Region& region) {
  return region.range.size() -
         std::min(region.range.size(), region.resident_bytes + region.swapped_bytes);
}

}  // namespace

Region Region::parse(std::string_view line) {
  Region region;
  wire::parse_number(wire::take_until(line, '-'), 16, region.range.begin);
  wire::parse_number(wire::take_until(line, ' '), 16, region.range.end);
  const std::string_view access = wire::take_until(line, ' ');
  const auto has = [&](char letter) { return access.find(letter) != std::string_view::npos; };
  region.readable = has('r');
  region.writable = has('w');
  region.executable = has('x');
  region.shared = has('s');
  for (int skipped = 0; skipped < 3; ++skipped) wire::take_until(line, ' ');
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  region.kind = kind_of(line);
  region.is_on_disk = region.kind == Kind::kFile && !is_shared_memory(line);
  region.is_of_device = is_device(line);
  region.resident_bytes = region.range.size();  // Until a detail says otherwise.
  return region;
}

// glibc maps its heaps without us seeing it. Those beyond the first are aligned to their full size,
// and start with pointers to their arena and to the heap before, and with the bytes in use.
bool Region::looks_like_glibc_heap() const {
  std::array<uintptr_t, 3> start{};
  return kind == Kind::kBreak ||
         (kind == Kind::kAnonymous && range.begin % kGlibcHeapBytes == 0 &&
          range.size() <= kGlibcHeapBytes && safe_load(range.begin, start) &&
          start[0] % kGlibcHeapBytes < page_size() && start[1] % kGlibcHeapBytes == 0 &&
          start[2] - 1 < range.size());
}

AddressSpace::AddressSpace()
    : regions_(read_regions()),
      page_map_("/proc/thread-self/pagemap"),
      has_residence_(mincore_tells_the_truth()) {}

AddressSpace::~AddressSpace() {
  for (const Region& region : regions_) {
    if (!region.was_sealed) continue;
    kernel(SYS_mprotect, region.range.begin, region.range.size(),
           region.writable ? PROT_WRITE : PROT_NONE);
  }
}

bool AddressSpace::take_over_after_fork() {
  if (!page_map_) return true;
  new (&page_map_) File("/proc/thread-self/pagemap");
  return static_cast<bool>(page_map_);
}

const Region* AddressSpace::region_at(uintptr_t address) const {
  const Region* found = std::ranges::partition_point(
      regions_, [&](const Region& region) { return region.range.end <= address; });
  return found != regions_.end() && found->range.contains(address) ? found : nullptr;
}

void AddressSpace::for_each_part_outside(const Buffer<Range>& excluded,
                                         FunctionRef<void(const Region&, Range)> visit) const {
  const Range* next = excluded.begin();
  uintptr_t excluded_until = 0;
  for (const Region& region : regions_) {
    for (uintptr_t at = region.range.begin; at < region.range.end;) {
      for (; next != excluded.end() && next->begin <= std::max(at, excluded_until); ++next) {
        excluded_until = std::max(excluded_until, next->end);
      }
      at = std::max(at, excluded_until);
      const uintptr_t end =
          next == excluded.end() ? region.range.end : std::min(region.range.end, next->begin);
      if (at < end) visit(region, {at, end});
      at = std::max(at, end);
    }
  }
}

void AddressSpace::open_sealed_regions() {
  for (Region& region : regions_) {
    const bool is_closed = !region.readable && !region.executable;
    const bool may_hold_data =
        region.kind != Kind::kSpecial && (unused_bytes(region) != region.range.size() ||
                                          (region.shared && region.may_have_been_written));
    if (is_closed && may_hold_data && !is_too_sparse(region) &&
        kernel(SYS_mprotect, region.range.begin, region.range.size(), PROT_READ) == 0) {
      region.readable = region.was_sealed = true;
    }
  }
}

bool AddressSpace::is_too_sparse(const Region& region) const {
  constexpr size_t kMostReadInVain = size_t{2} << 30;
  return !page_map_ && !(has_residence_ && region.swapped_bytes == 0) &&
         unused_bytes(region) > kMostReadInVain && unused_bytes(region) != region.range.size();
}

bool AddressSpace::passes_over_data(const Region& region) const {
  return region.shared && (region.is_on_disk || !has_residence_) && region.swapped_bytes == 0 &&
         region.range.size() > kLargestReadWhole && unused_bytes(region) != 0;
}

void AddressSpace::for_each_part(Range range, FunctionRef<void(const Region&, Range)> visit) const {
  for (const Region* region = std::ranges::partition_point(
           regions_, [&](const Region& other) { return other.range.end <= range.begin; });
       region != regions_.end() && region->range.begin < range.end; ++region) {
    visit(*region, range.within(region->range));
  }
}

// Where it cannot tell, it visits the page.
void AddressSpace::for_each_page(Pages wanted, const Region& region, Range part,
                                 FunctionRef<void(uintptr_t)> visit) const {
  // A shared page keeps its content when it leaves the page table, in the cache, on swap or on
  // disk.
  const bool is_in_memory = region.swapped_bytes == 0;
  const bool may_lie_elsewhere = wanted == Pages::kWritten && region.shared &&
                                 (!is_in_memory || ((region.is_on_disk || !has_residence_) &&
                                                    region.range.size() <= kLargestReadWhole));
  const bool asks_residence =
      !may_lie_elsewhere && has_residence_ &&
      (wanted == Pages::kResident ||
       (is_in_memory && (region.shared || (!page_map_ && !region.is_on_disk))));
  const bool asks_page_map = !may_lie_elsewhere && !asks_residence && page_map_;

  const size_t page = page_size();
  std::array<uint64_t, kPagesPerBatch> entries;
  std::array<uint8_t, kPagesPerBatch> resident;
  for (uintptr_t start = align_down(part.begin, page); start < part.end;
       start += kPagesPerBatch * page) {
    const size_t count = std::min(kPagesPerBatch, (part.end - start + page - 1) / page);
    const bool has_entries =
        asks_page_map && kernel(SYS_pread64, page_map_.descriptor(), entries.data(), count * 8,
                                start / page * 8) == static_cast<long>(count * 8);
    const bool has_residence =
        asks_residence && kernel(SYS_mincore, start, count * page, resident.data()) == 0;
    for (size_t i = 0; i < count; ++i) {
      const bool is_present = !has_entries || entries[i] >> 63 != 0;
      const bool is_swapped = has_entries && (entries[i] >> 62 & 1) != 0;
      const bool is_as_in_file = has_entries && !region.shared && (entries[i] >> 61 & 1) != 0;
      const bool is_wanted =
          wanted == Pages::kResident ? is_present : (is_present || is_swapped) && !is_as_in_file;
      if (has_residence ? (resident[i] & 1) != 0 : is_wanted) visit(start + i * page);
    }
  }
}

void AddressSpace::for_each_written(Range range, FunctionRef<void(Range)> visit) const {
  for_each_part(range, [&](const Region& region, Range part) {
    if (!region.shared && unused_bytes(region) == region.range.size()) return;
    for_each_page(Pages::kWritten, region, part, [&](uintptr_t page) {
      if (is_readable(page)) visit(part.within({page, page + page_size()}));
    });
  });
}

size_t AddressSpace::resident_bytes_in(Range range) const {
  size_t total = 0;
  for_each_part(range, [&](const Region& region, Range part) {
    size_t bytes = part.size();
    if (region.resident_bytes != 0 && (part.size() != region.range.size() || !page_map_)) {
      bytes = 0;
      for_each_page(Pages::kResident, region, part,
                    [&](uintptr_t /*page*/) { bytes += page_size(); });
    }
    total += std::min(bytes, region.resident_bytes);
  });
  return total;
}

}  // namespace heapledger
