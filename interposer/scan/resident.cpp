#include "interposer/scan/resident.h"

#include <algorithm>
#include <array>

#include "interposer/blocks/block_table.h"
#include "interposer/blocks/mappings.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/attachment.h"
#include "interposer/threads/thread.h"

namespace heapledger::resident {
namespace {

using Region = AddressSpace::Region;

// Copies, so that no lock is held while pages are counted. They are kept from one time to the next,
// because the arena does not reuse memory.
struct Lists {
  Buffer<mappings::Mapping> mappings;
  Buffer<block_table::Entry> blocks;
  Buffer<Range> allocator_ranges;
  Buffer<wire::Resident> by_site;
};
constinit Lists lists;

uint64_t less(uint64_t bytes, uint64_t part) { return bytes - std::min(bytes, part); }

class Census {
 public:
  explicit Census(const Sources& sources) : sources_(sources) {}

  std::optional<Account> take() {
    if (!copy_lists() || !count_regions()) return std::nullopt;
    count_mappings();
    std::ranges::sort(lists.allocator_ranges, {}, &Range::begin);
    count_listed_blocks();
    count_threads();
    arena::for_each_mapping([&](Range range) { memory_.tool_bytes += pages_in(range); });
    split_allocator_memory();
    const std::string_view pages = sources_.statm();
    memory_.resident_bytes = number_in_field(pages, 1) * page_size();
    memory_.file_bytes = number_in_field(pages, 2) * page_size();
    if (memory_.resident_bytes == 0 || lists.allocator_ranges.failed() || lists.by_site.failed()) {
      return std::nullopt;
    }
    fit_into_total();
    return Account{memory_, summed_by_site()};
  }

 private:
  [[nodiscard]] size_t pages_in(Range range) const { return sources_.resident_bytes_in(range); }

  static bool copy_lists() {
    lists.mappings.resize(0);
    lists.blocks.resize(0);
    lists.allocator_ranges.resize(0);
    lists.by_site.resize(0);
    block_table::for_each_of_standard_heaps(
        [](const block_table::Entry& entry) { lists.blocks.push_back(entry); });
    return mappings::for_each(
               [](const mappings::Mapping& mapping) { lists.mappings.push_back(mapping); }) &&
           !lists.mappings.failed() && !lists.blocks.failed();
  }

  void add_allocator_range(Range range) {
    lists.allocator_ranges.push_back(range);
    allocator_bytes_ += pages_in(range);
  }

  // Reading its start must not fault, nor wake a userfaultfd's handler.
  [[nodiscard]] bool is_glibc_heap(const Region& region) const {
    if (!program_allocator::is_glibc() || !region.writable) return false;
    return region.kind == Region::Kind::kBreak ||
           (region.range.begin % Region::kGlibcHeapBytes == 0 && safe_copy_is_race_free() &&
            pages_in({region.range.begin, region.range.begin + 1}) != 0 &&
            region.looks_like_glibc_heap());
  }

  bool count_regions() {
    return sources_.for_each_region([&](const Region& region) {
      if (region.kind == Region::Kind::kFirstStack) memory_.stack_bytes += pages_in(region.range);
      if (!is_glibc_heap(region)) return;
      add_allocator_range(region.range);
      if (region.kind == Region::Kind::kBreak) glibc_break_ = region.range;
    });
  }

  void count_mappings() {
    for (const mappings::Mapping& mapping : lists.mappings) {
      if (mapping.is_closed) continue;
      if (mapping.owner != mappings::Owner::kProgram) {
        add_allocator_range(mapping.range);
        continue;
      }
      const size_t bytes = pages_in(mapping.range);
      lists.by_site.push_back({mapping.site, bytes});
      if (!mapping.is_shared) memory_.mapping_bytes += bytes;
      if (glibc_break_.contains(mapping.range.begin))
        allocator_bytes_ = less(allocator_bytes_, bytes);
    }
  }

  static bool is_the_allocators(uintptr_t address) {
    const Buffer<Range>& ranges = lists.allocator_ranges;
    const Range* found =
        std::ranges::partition_point(ranges, [&](Range range) { return range.end <= address; });
    return found != ranges.end() && found->contains(address);
  }

  void count_listed_blocks() {
    for (const block_table::Entry& entry : lists.blocks) {
      if (entry.heap != wire::kMallocHeap) {
        lists.by_site.push_back({entry.site, entry.size});
        memory_.stack_bytes += entry.size;
        continue;
      }
      const uint64_t weight = sampling::weight_of(entry.size, entry.counting).amount.bytes;
      const uint64_t own =
          std::min<uint64_t>(pages_in({entry.address, entry.address + entry.size}), entry.size);
      const auto bytes =
          static_cast<uint64_t>(static_cast<unsigned __int128>(own) * weight / entry.size);
      lists.by_site.push_back({entry.site, bytes});
      large_outstanding_ += weight;
      memory_.malloc_bytes += bytes;
      if (is_the_allocators(entry.address)) allocator_bytes_ = less(allocator_bytes_, bytes);
    }
  }

  void count_threads() {
    constexpr uint64_t kUsualRearBytes = 16;
    if (!sampling::has_run()) {
      overhead_ = Outstanding::published_blocks() * (block::kHeaderBytes + kUsualRearBytes);
    }
    for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
      overhead_ += thread->quarantine.held_bytes();
      const Range stack = thread->facts.stack;
      const bool has_stack_of_libc =
          thread->facts.start_routine != nullptr && !thread->facts.has_own_stack;
      if (has_stack_of_libc && !thread->is_ending && stack.begin != 0 && stack.begin < stack.end) {
        memory_.stack_bytes += pages_in(stack);
      }
    }
  }

  // Small blocks are taken to be resident, as far as the allocator's pages go.
  void split_allocator_memory() {
    if (attachment::is_late()) {
      // Free memory cannot be told from older blocks, so both are left in the rest.
      memory_.malloc_bytes = threads::bytes_in_use();
      memory_.is_itemised = true;
      return;
    }
    const uint64_t small =
        std::min(less(threads::bytes_in_use(), large_outstanding_), allocator_bytes_);
    const uint64_t overhead = std::min(overhead_, allocator_bytes_ - small);
    memory_.malloc_bytes += small;
    memory_.tool_bytes += overhead;
    memory_.allocator_bytes = allocator_bytes_ - small - overhead;
    memory_.is_itemised = true;
  }

  // A page that was only ever read counts as resident above, but takes no memory.
  void fit_into_total() {
    uint64_t left = less(memory_.resident_bytes, memory_.file_bytes);
    for (uint64_t* part : {&memory_.stack_bytes, &memory_.tool_bytes, &memory_.malloc_bytes,
                           &memory_.mapping_bytes, &memory_.allocator_bytes}) {
      left -= * part = std::min(*part, left);
    }
  }

  static std::span<const wire::Resident> summed_by_site() {
    Buffer<wire::Resident>& items = lists.by_site;
    std::ranges::sort(items, {}, &wire::Resident::site);
    size_t count = 0;
    for (const wire::Resident item : items) {
      if (count != 0 && items[count - 1].site == item.site) {
        items[count - 1].bytes += item.bytes;
      } else {
        items[count++] = item;
      }
    }
    return {items.begin(), count};
  }

  const Sources& sources_;
  wire::Memory memory_;
  Range glibc_break_;
  uint64_t allocator_bytes_ = 0;  // Without the large blocks.
  uint64_t large_outstanding_ = 0;
  uint64_t overhead_ = 0;
};

}  // namespace

std::optional<Account> measure(const Sources& sources) { return Census(sources).take(); }

std::optional<Account> measure(const AddressSpace& space) {
  std::array<char, 128> scratch;
  return measure(
      {[&](FunctionRef<void(const Region&)> visit) {
         std::ranges::for_each(space.regions(), visit);
         return !space.regions().empty();
       },
       [&](Range range) { return space.resident_bytes_in(range); },
       [&] { return read_start(File("/proc/thread-self/statm").descriptor(), scratch); }});
}

void start_over() { lists = {}; }

}  // namespace heapledger::resident
