#include "interposer/faults/guard_pages.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "interposer/faults/examination.h"
#include "interposer/heap/shadow.h"
#include "interposer/platform/file.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"

namespace heapledger::guard_pages {
namespace {

using records::Record;
using wire::FindingKind;

constexpr uint8_t kCanary = 0x95;
constexpr size_t kMostClosedBytes = size_t{1} << 30;

// These are under the records lock.
constinit uint64_t live_count = 0;
constinit WordMap live_by_site;
constinit std::array<uintptr_t, 4096> closed_blocks{};
constinit size_t closed_head = 0;
constinit size_t closed_tail = 0;
constinit size_t closed_bytes = 0;

bool guards_rear() { return options().guard_side == wire::GuardSide::kRear; }

// A live block takes two of the kernel's mappings. A quarter is left to the program.
uint64_t most_live_blocks() {
  static constinit uint64_t most = 0;
  if (most == 0) {
    std::array<char, 32> text{};
    const File file("/proc/sys/vm/max_map_count");
    const uint64_t limit = number_in_field(read_start(file.descriptor(), text), 0);
    const uint64_t ours = (limit != 0 ? std::min<uint64_t>(limit, 1 << 20) : 65530) / 4 * 3;
    most = (ours - std::min(ours / 2, closed_blocks.size())) / 2;
  }
  return most;
}

void note_limit() {
  notes::add(wire::NoteKind::kGuardLimit,
             "Some blocks got canaries instead of guard pages, because the kernel's limit on "
             "mappings was near. Guard fewer blocks, or raise vm.max_map_count.");
}

// The last part of the room is for sites that have few guarded blocks, so that one site with many
// does not leave none for the rest.
bool take_room(uint32_t site) {
  const Locked locked(incarnation().records_lock);
  if (!locked) return false;
  const uint64_t at_site = live_by_site.find(site);
  if (live_count >= (at_site < 2 ? most_live_blocks() : most_live_blocks() / 4 * 3)) return false;
  ++live_count;
  live_by_site.set(site, at_site + 1);
  return true;
}

void return_room(uint32_t site) {
  const Locked locked(incarnation().records_lock);
  if (!locked) return;
  --live_count;
  live_by_site.set(site, live_by_site.find(site) - 1);
}

Range open_pages(const Block& block) {
  return {align_down(block.user, page_size()), align_up(block.user + block.size, page_size())};
}

std::optional<Damage> damage_in(const Block& block, Range canary) {
  static constinit std::array<uint8_t, 4096> window{};
  std::optional<Damage> damage;
  for (uintptr_t start = canary.begin; start < canary.end; start += window.size()) {
    const size_t got = safe_copy(window.data(), start, std::min(window.size(), canary.end - start));
    if (got != 0 && window[0] == kCanary && std::memcmp(window.data(), &window[1], got - 1) == 0) {
      continue;
    }
    for (size_t at = 0; at < got; ++at) {
      if (window[at] != kCanary) include(damage, static_cast<int64_t>(start + at - block.user));
    }
  }
  return damage;
}

std::optional<Damage> damage_before(const Block& block) {
  return damage_in(block, {open_pages(block).begin, block.user});
}

std::optional<Damage> damage_after(const Block& block) {
  return damage_in(block, {block.user + block.size, open_pages(block).end});
}

findings::Receipt store(Record& record, wire::Finding facts, Damage damage, bool is_written) {
  facts.offset = damage.first;
  facts.extent = is_written ? damage.extent() : 0;
  const auto receipt =
      findings::store(facts, record.block.user + static_cast<uintptr_t>(damage.first));
  record.finding = receipt.number != 0 ? receipt.number : UINT32_MAX;
  records::put(record);
  return receipt;
}

// Blocks' pages adjoin, so a closed page may be either of two neighbours' business.
std::optional<Record> nearest_to(uintptr_t address) {
  std::optional<Record> nearest;
  uintptr_t least = UINTPTR_MAX;
  bool is_covered = false;
  records::for_each([&](const Record& record) {
    if (record.pages.size() == 0) return;
    const Range bytes = {record.block.user, record.block.user + record.block.size};
    is_covered |= record.pages.contains(address) &&
                  (record.is_freed || !open_pages(record.block).contains(address));
    const uintptr_t distance = address < bytes.begin ? bytes.begin - address
                               : address < bytes.end ? 0
                                                     : address - bytes.end + 1;
    if (distance < least) {
      least = distance;
      nearest = record;
    }
  });
  return is_covered ? nearest : std::nullopt;
}

void forget_oldest_closed() {
  const uintptr_t user = closed_blocks[closed_head++ % closed_blocks.size()];
  const auto record = records::find(user);
  if (!record) return;
  shadow::change(user, shadow::State::kRetired, shadow::State::kReleased);
  records::erase(user);
  closed_bytes -= record->pages.size();
  kernel(SYS_munmap, record->pages.begin, record->pages.size());
}

}  // namespace

uintptr_t allocate(size_t size, size_t alignment, Tag tag) {
  if (!take_room(tag.site())) {
    note_limit();
    return 0;
  }
  const size_t page = page_size();
  const size_t bytes = align_up(std::max<size_t>(size, 1), page) + std::max(alignment, page);
  // Without MAP_NORESERVE, so that an absurd size is refused as it would be natively.
  const long mapped = kernel(SYS_mmap, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Record record;
  record.pages = {static_cast<uintptr_t>(mapped), static_cast<uintptr_t>(mapped) + bytes};
  const uintptr_t user = guards_rear() ? align_down(record.pages.end - page - size, alignment)
                                       : align_up(record.pages.begin + page, alignment);
  record.block = {user, size, tag, 0};
  const Range open = open_pages(record.block);
  shadow::Cell* cell = mapped < 0 ? nullptr : shadow::make_cell(user);
  if (cell == nullptr ||
      kernel(SYS_mprotect, open.begin, open.size(), PROT_READ | PROT_WRITE) != 0) {
    if (mapped >= 0) kernel(SYS_munmap, mapped, bytes);
    return_room(tag.site());
    if (size < page) note_limit();
    return 0;
  }
  std::memset(pointer_to(open.begin), kCanary, user - open.begin);
  std::memset(pointer_to(user + size), kCanary, open.end - user - size);
  if (!records::put(record)) return 0;
  shadow::set(*cell, shadow::State::kRecorded, user);
  return user;
}

void check(uintptr_t user, findings::Occasion occasion) {
  const Locked locked(incarnation().damage_lock);
  auto record = locked ? records::find(user) : std::nullopt;
  if (!record || record->pages.size() == 0 || record->is_freed || record->finding != 0) return;
  if (const auto damage = damage_before(record->block)) {
    const auto facts = findings::about(FindingKind::kUnderflow, record->block, occasion);
    findings::announce(store(*record, facts, *damage, true));
  }
  if (const auto damage = damage_after(record->block)) {
    const auto facts = findings::about(FindingKind::kOverflow, record->block, occasion);
    findings::announce(store(*record, facts, *damage, true));
  }
}

void release(uintptr_t user, uint32_t freed_stack) {
  const Locked no_checks_meanwhile(incarnation().damage_lock);
  const Locked locked(incarnation().records_lock);
  auto record = locked ? records::find(user) : std::nullopt;
  if (!record) return;
  record->is_freed = true;
  record->freed_stack = freed_stack;
  records::put(*record);
  shadow::change(user, shadow::State::kRecorded, shadow::State::kRetired);
  kernel(SYS_mmap, record->pages.begin, record->pages.size(), PROT_NONE,
         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  return_room(record->block.tag.site());
  const size_t most_bytes = address_space_is_limited() ? kMostClosedBytes >> 8 : kMostClosedBytes;
  closed_bytes += record->pages.size();
  closed_blocks[closed_tail++ % closed_blocks.size()] = user;
  while (closed_tail - closed_head == closed_blocks.size() || closed_bytes > most_bytes) {
    forget_oldest_closed();
  }
}

bool covers(uintptr_t address) { return nearest_to(address).has_value(); }

bool report_fault(uintptr_t address, findings::Occasion access) {
  const Locked locked(incarnation().damage_lock);
  auto record = locked ? nearest_to(address) : std::nullopt;
  if (!record) return false;
  const Block& block = record->block;
  const bool is_before = address < block.user;
  const bool is_write = access.noticed == wire::Noticed::kAtWrite;
  FindingKind kind = FindingKind::kUseAfterFree;
  std::optional<Damage> damage;
  if (!record->is_freed) {
    kind = is_before ? FindingKind::kUnderflow : FindingKind::kOverflow;
    // The writes that led up to this one went into the slack.
    if (is_write) damage = is_before ? damage_before(block) : damage_after(block);
  }
  include(damage, static_cast<int64_t>(address - block.user));
  wire::Finding facts = findings::about(kind, block, {access.noticed, 0});
  facts.accessed_stack = access.stack;
  facts.freed_stack = record->freed_stack;
  findings::announce(store(*record, facts, *damage, is_write));
  return true;
}

}  // namespace heapledger::guard_pages
