#include "interposer/lifecycle/resident_watch.h"

#include <algorithm>
#include <array>

#include "interposer/platform/mincore.h"
#include "interposer/process/process.h"
#include "interposer/threads/thread.h"
#include "interposer/transport/hidden_descriptor.h"

namespace heapledger {
namespace {

// It takes 1% of a processor at most. The credit lets a short run have a timeline too.
constexpr uint64_t kTimeForEachSpent = 100;
constexpr uint64_t kCredit = 2 * kSecond;

// The program may take the descriptor's number at any time, but not while this has the lock.
long read_hidden(HiddenDescriptor& file, std::span<char> into, uint64_t offset) {
  const Locked locked(wiped_at_fork().stream_lock);
  return locked ? kernel(SYS_pread64, file.checked(), into.data(), into.size(), offset) : -EBUSY;
}

std::string_view read_statm(std::span<char> into) {
  return {into.data(),
          static_cast<size_t>(std::max(read_hidden(hidden::memory_sizes, into, 0), 0L))};
}

// Not smaps, whose reader holds the address space's lock while it walks every page.
bool read_regions(FunctionRef<void(const AddressSpace::Region&)> visit) {
  std::array<char, 4096> scratch;
  uint64_t offset = 0;
  const auto read = [&](std::span<char> into) {
    const long got = read_hidden(hidden::memory_map, into, offset);
    offset += std::max(got, 0L);
    return got;
  };
  return for_each_line(read, scratch,
                       [&](std::string_view line) { visit(AddressSpace::Region::parse(line)); }) &&
         offset != 0;
}

uint64_t distance(uint64_t one, uint64_t other) {
  return std::max(one, other) - std::min(one, other);
}

}  // namespace

bool ResidentWatch::is_due() const {
  const uint64_t since_us = elapsed_us() - last_us_;
  if (paid_off_us_ > elapsed_us() + kCredit) return false;
  std::array<char, 128> scratch;
  const uint64_t resident_bytes = number_in_field(read_statm(scratch), 1) * page_size();
  const uint64_t change =
      distance(resident_bytes, resident_bytes_) + distance(threads::bytes_in_use(), malloc_bytes_);
  return change > resident_bytes / 256 || (change != 0 && since_us > 10 * kSecond);
}

std::optional<resident::Account> ResidentWatch::measure_if_due(
    const std::atomic<uint32_t>& should_stop) {
  return is_due() && mincore_tells_the_truth() ? measure(should_stop) : std::nullopt;
}

std::optional<resident::Account> ResidentWatch::measure_now() {
  const std::atomic<uint32_t> never = 0;
  return hidden::memory_map.number() >= 0 ? measure(never) : resident::measure(AddressSpace());
}

std::optional<resident::Account> ResidentWatch::measure(const std::atomic<uint32_t>& should_stop) {
  const uint64_t start_us = clock_us(CLOCK_THREAD_CPUTIME_ID);
  const auto resident_bytes_in = [&](Range range) {
    constexpr size_t kStep = size_t{1} << 30;
    size_t bytes = 0;
    for (uintptr_t at = range.begin; at < range.end && should_stop == 0; at += kStep) {
      bytes += resident_bytes_by_mincore({at, std::min(range.end, at + kStep)});
    }
    return bytes;
  };
  std::array<char, 128> scratch;
  const auto account = resident::measure({[](auto visit) { return read_regions(visit); },
                                          resident_bytes_in, [&] { return read_statm(scratch); }});
  last_us_ = elapsed_us();
  paid_off_us_ = std::max(paid_off_us_, last_us_) +
                 kTimeForEachSpent * (clock_us(CLOCK_THREAD_CPUTIME_ID) - start_us);
  if (!account || should_stop != 0) return std::nullopt;
  resident_bytes_ = account->memory.resident_bytes;
  malloc_bytes_ = threads::bytes_in_use();
  return account;
}

}  // namespace heapledger
