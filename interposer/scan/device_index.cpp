#include "interposer/scan/device_index.h"

#include <algorithm>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/site_table.h"
#include "interposer/blocks/block_table.h"
#include "interposer/process/notes.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger {
namespace {

constinit Buffer<std::array<uint64_t, 2>> marks_at_exit;  // Sorted.
constinit bool judges_devices = true;

// An address alone may be used again.
std::array<uint64_t, 2> with_mark(const DeviceIndex::Item& item, Mark mark) {
  return {item.bytes.begin, uint64_t{item.site} << 8 | static_cast<uint8_t>(mark)};
}

}  // namespace

DeviceIndex::Keeper DeviceIndex::keeper_of_module(uint32_t module) {
  if (module == 0) return Keeper::kNobody;
  const std::string_view soname = modules::get(module).record.soname;
  return soname.starts_with(driver_blocks::kDriverSoname)  ? Keeper::kDriver
         : soname.starts_with(driver_blocks::kTorchSoname) ? Keeper::kTorch
                                                           : Keeper::kNobody;
}

DeviceIndex::Keeper DeviceIndex::keeper_of_site(uint32_t site) {
  if (site == 0 || sites::get(site).entry == wire::Entry::kDriver) return Keeper::kNobody;
  uint32_t asker = 0;
  stack_tree::for_each_frame(sites::get(site).stack, [&](const wire::Location& at) {
    if (asker != 0 || at.module == 0) return;
    const std::string_view soname = modules::get(at.module).record.soname;
    if (!soname.starts_with("libc.so") && !soname.starts_with("libstdc++.so")) asker = at.module;
  });
  return keeper_of_module(asker);
}

void DeviceIndex::add(Layer layer, Range key, uint32_t heap, Item item) {
  // Nothing can be called lost where frees may have gone unseen.
  if (!heaps::is_complete(heap)) item.mark = Mark::kExempt;
  keys_[layer].push_back({key, static_cast<uint32_t>(items_.size())});
  items_.push_back(item);
}

// They come in order of key, which leaves `reservations` sorted.
void DeviceIndex::add_driver_block(const driver_blocks::Block& block,
                                   ScratchBuffer<Range>& reservations,
                                   ScratchBuffer<driver_blocks::Block>& mappings) {
  using driver_blocks::Kind;
  if (block.kind == Kind::kReservation) reservations.push_back(block.bytes());
  if (block.kind == Kind::kMapping) mappings.push_back(block);
  if (block.site == 0) return;
  has_registered_ |= block.kind == Kind::kRegistered;
  const bool has_addresses = driver_blocks::has_usable_bytes(block.kind);
  add(has_addresses ? kAddresses : kHandles,
      {block.key, block.key + (has_addresses ? std::max<uint64_t>(block.size, 1) : 1)}, block.heap,
      {.bytes = block.bytes(),
       .site = block.site,
       .is_registered = block.kind == Kind::kRegistered,
       .is_virtual = block.kind == Kind::kPhysical});
}

bool DeviceIndex::build() {
  if (!driver_blocks::has_ever_had_any() && heaps::named(wire::kTorchHeap) == 0) return true;
  ScratchBuffer<Range> reservations;
  ScratchBuffer<driver_blocks::Block> mappings;
  bool is_whole = driver_blocks::for_each(
      [&](const driver_blocks::Block& block) { add_driver_block(block, reservations, mappings); });
  is_whole &= block_table::for_each([&](const block_table::Entry& entry) {
    const Range bytes = {entry.address, entry.address + entry.size};
    if (heaps::get(entry.heap).is_on_device)
      add(kTensors, bytes, entry.heap, {.bytes = bytes, .site = entry.site});
  });
  const auto start_of = [](const Key& key) { return key.range.begin; };
  std::ranges::sort(keys_[kHandles], {}, start_of);
  for (const driver_blocks::Block& mapping : mappings) {
    const Range* after = std::ranges::upper_bound(reservations, mapping.key, {}, &Range::begin);
    const bool is_reserved = after != reservations.begin() && after[-1].contains(mapping.key);
    for (const Key& key :
         std::ranges::equal_range(keys_[kHandles], mapping.physical, {}, start_of)) {
      if (key.item < items_.size() && items_[key.item].is_virtual)
        keys_[kReservations].push_back({is_reserved ? after[-1] : mapping.bytes(), key.item});
    }
  }
  for (ScratchBuffer<Key>& layer : keys_) {
    std::ranges::sort(layer, {}, start_of);
    is_whole &= !layer.failed();
  }
  return is_whole && !items_.failed() && !reservations.failed() && !mappings.failed();
}

DeviceIndex::Key* DeviceIndex::last_key_holding(const Buffer<Key>& layer, uintptr_t word) {
  if (layer.empty() || word < layer[0].range.begin || word >= layer.back().range.end)
    return nullptr;
  const auto starts_by_word = [&](const Key& key) { return key.range.begin <= word; };
  Key* last = std::ranges::partition_point(layer, starts_by_word) - 1;
  return last->range.contains(word) ? last : nullptr;
}

bool DeviceIndex::search_registered(uintptr_t address) const {
  const Key* key = last_key_holding(keys_[kAddresses], address);
  return key != nullptr && items_[key->item].is_registered;
}

void DeviceIndex::for_each_target(uintptr_t word, Mark passed_on, FunctionRef<Keeper()> keeper,
                                  FunctionRef<void(uint32_t)> visit) const {
  for (const ScratchBuffer<Key>& layer : keys_) {
    Key* last = last_key_holding(layer, word);
    if (last == nullptr || last->passed_on == passed_on || last->passed_on == Mark::kReachable ||
        keeper() == Keeper::kDriver || (&layer == &keys_[kTensors] && keeper() == Keeper::kTorch)) {
      continue;
    }
    if (&layer == &keys_[kReservations]) last->passed_on = passed_on;
    for (const Key* key = last + 1;
         key != layer.begin() && key[-1].range.begin == last->range.begin; --key) {
      visit(key[-1].item);
    }
  }
}

void DeviceIndex::remember_marks() const {
  for (const Item& item : items_) marks_at_exit.push_back(with_mark(item, item.mark));
  std::ranges::sort(marks_at_exit);
  if (marks_at_exit.failed()) stop_judging();
}

void DeviceIndex::stop_judging() {
  judges_devices = false;
  notes::add(wire::NoteKind::kOther,
             "CUDA blocks that were lost may have been missed, because no leak scan could run "
             "before the destructors.");
}

Mark DeviceIndex::earlier_mark(const Item& item) {
  for (const Mark mark : {Mark::kReachable, Mark::kPossible}) {
    if (!judges_devices || std::ranges::binary_search(marks_at_exit, with_mark(item, mark)))
      return mark;
  }
  return Mark::kUnreached;
}

}  // namespace heapledger
