#include "interposer/scan/address_space.h"

#include <algorithm>
#include <array>

#include "collector/wire/option_values.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger {
namespace {

using Region = AddressSpace::Region;
using Kind = Region::Kind;

constexpr size_t kPagesPerBatch = 1024;

Kind kind_of(std::string_view name) {
  if (name.empty() || name.starts_with("[anon") || name.starts_with("[stack:")) {
    return Kind::kAnonymous;
  }
  if (name == "[heap]") return Kind::kBreak;
  if (name == "[stack]") return Kind::kFirstStack;
  // Reading a device's memory may have effects.
  const bool is_device =
      name.starts_with("/dev/") && !name.starts_with("/dev/zero") && !name.starts_with("/dev/shm/");
  return name.starts_with('/') && !is_device ? Kind::kFile : Kind::kSpecial;
}

Region parse_region(std::string_view line) {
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
  return region;
}

// Through thread-self, because the process's own files are empty once its first thread has left.
Buffer<Region> read_regions() {
  const File maps("/proc/thread-self/maps");
  Buffer<Region> regions;
  std::array<char, 4096> scratch;
  const bool was_read = maps && maps.for_each_line(scratch, [&](std::string_view line) {
    regions.push_back(parse_region(line));
  });
  if (!was_read || regions.failed()) regions.resize(0);
  return regions;
}

bool is_written(uint64_t page_map_entry, bool is_shared) {
  const bool has_content = page_map_entry >> 62 != 0;  // Present or swapped.
  const bool is_of_file = (page_map_entry >> 61 & 1) != 0;
  return has_content && (is_shared || !is_of_file);
}

}  // namespace

AddressSpace::AddressSpace() : regions_(read_regions()), page_map_("/proc/thread-self/pagemap") {}

const Region* AddressSpace::region_at(uintptr_t address) const {
  const Region* found = std::ranges::partition_point(
      regions_, [&](const Region& region) { return region.range.end <= address; });
  return found != regions_.end() && found->range.contains(address) ? found : nullptr;
}

void AddressSpace::for_each_written(Range range, bool is_shared,
                                    FunctionRef<void(Range)> visit) const {
  const size_t page = page_size();
  // Without the page map, a swapped page looks like an untouched one, so residence only stands in
  // where reading everything would take too long.
  const bool ask_residence = !page_map_ && range.size() > (size_t{256} << 20);
  std::array<uint64_t, kPagesPerBatch> entries;
  std::array<uint8_t, kPagesPerBatch> resident;
  for (uintptr_t start = align_down(range.begin, page); start < range.end;
       start += kPagesPerBatch * page) {
    const size_t count = std::min(kPagesPerBatch, (range.end - start + page - 1) / page);
    const bool has_entries =
        page_map_ && kernel(SYS_pread64, page_map_.descriptor(), entries.data(), count * 8,
                            start / page * 8) == static_cast<long>(count * 8);
    const bool has_residence =
        ask_residence && kernel(SYS_mincore, start, count * page, resident.data()) == 0;
    for (size_t i = 0; i < count; ++i) {
      const uintptr_t at = start + i * page;
      if ((has_entries && !is_written(entries[i], is_shared)) ||
          (has_residence && (resident[i] & 1) == 0) || !is_readable(at)) {
        continue;
      }
      visit({std::max(at, range.begin), std::min(at + page, range.end)});
    }
  }
}

size_t resident_bytes_in(Range range) {
  const size_t page = page_size();
  std::array<uint8_t, 4096> resident;
  size_t pages = 0;
  for (uintptr_t start = align_down(range.begin, page); start < range.end;
       start += resident.size() * page) {
    const size_t count = std::min(resident.size(), (range.end - start + page - 1) / page);
    if (kernel(SYS_mincore, start, count * page, resident.data()) != 0) continue;
    for (size_t i = 0; i < count; ++i) pages += resident[i] & 1U;
  }
  return pages * page;
}

}  // namespace heapledger
