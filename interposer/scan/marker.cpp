#include "interposer/scan/marker.h"

#include <utility>

#include "interposer/platform/safe_memory.h"
#include "interposer/scan/python_exit.h"

namespace heapledger {

void Marker::add_variables(PythonVariables& variables) {
  variables.for_each([&](uint32_t variable, uintptr_t slot) {
    const Node node = nodes_.holding(block::load(slot));
    if (node == 0 || nodes_.mark_of(node) != Mark::kUnreached) return false;
    keep({node, holders_.way_from_python_variable(variable)});
    return true;
  });
  postpones_code_ = true;
  scan_pending();
  postpones_code_ = false;
}

void Marker::add_root(const Root& root) {
  if (std::exchange(kind_of_roots_, root.kind) != root.kind) scan_pending();
  scan(root.words, {.root = &root});
}

void Marker::scan(Range words, const Origin& origin) {
  const TableIndex& table = nodes_.table();
  if (table.items().empty()) return scan_words(words, origin);
  const auto first_inner = static_cast<uint32_t>(
      origin.block >= Nodes::kInTable ? origin.block - Nodes::kInTable + 1 : 0);
  table.for_each_gap(words, first_inner, [&](Range gap) { scan_words(gap, origin); });
}

void Marker::scan_words(Range words, const Origin& origin) {
  const TableIndex& table = nodes_.table();
  for (uintptr_t at = align_up(words.begin, 8); at + 8 <= words.end; at += 8) {
    const uintptr_t pointer = block::load(at) & arch::kAddressMask;
    if (const Node node = nodes_.holding(pointer)) follow(at, node, origin);
    for (uint32_t index = table.item_holding(pointer); index != TableIndex::kNone;
         index = table.items()[index].outer) {
      const bool is_the_pools =
          origin.root != nullptr && table.is_in_chunk_of(table.items()[index].block.heap, at);
      if (!is_the_pools) follow(at, Nodes::kInTable + index, origin);
    }
  }
  if (!nodes_.on_devices().items().empty()) scan_for_device_blocks(words, origin);
}

void Marker::scan_for_device_blocks(Range words, const Origin& origin) {
  for (uintptr_t at = align_up(words.begin, 8); at + 8 <= words.end; at += 8) {
    nodes_.on_devices().for_each_target(
        block::load(at), origin.passes_on, [&] { return keeper_of(origin); },
        [&](uint32_t index) { follow(at, Nodes::kOnDevice + index, origin); });
  }
}

void Marker::keep_device_blocks_for_other_reasons() {
  for (DeviceIndex::Item& item : nodes_.on_devices().items()) {
    const auto raise_to = [&](Mark mark) {
      if (mark == Mark::kExempt) mark = Mark::kReachable;
      if (item.mark == Mark::kUnreached ||
          (item.mark == Mark::kPossible && mark == Mark::kReachable))
        item.mark = mark;
    };
    raise_to(DeviceIndex::earlier_mark(item));
    if (!item.is_registered) continue;
    const Node host = nodes_.holding(item.bytes.begin);
    raise_to(host != 0 && nodes_.mark_of(host) != Mark::kUnusable ? nodes_.mark_of(host)
                                                                  : Mark::kReachable);
  }
}

DeviceIndex::Keeper Marker::keeper_of(const Origin& origin) {
  if (origin.root != nullptr && origin.root->module != 0)
    return DeviceIndex::keeper_of_module(origin.root->module);
  const uint32_t site = origin.root != nullptr
                            ? origin.root->site
                            : nodes_.describe(origin.block).value_or(Nodes::Facts()).site;
  if (site != last_keeper_.first) last_keeper_ = {site, DeviceIndex::keeper_of_site(site)};
  return last_keeper_.second;
}

// A block is queued when it is first reached, and once more if it then proves reachable.
void Marker::follow(uintptr_t word_address, Node node, const Origin& origin) {
  const Mark before = nodes_.mark_of(node);
  Mark after = origin.passes_on;
  if (before != Mark::kUnreached && (before != Mark::kPossible || after != Mark::kReachable))
    return;
  const bool may_be_object = python_ != nullptr && node < Nodes::kOnDevice;  // So it may be read.
  if (may_be_object && python_->is_weak(origin.block, word_address, node)) return;
  const uintptr_t word = block::load(word_address);
  if (nodes_.on_devices().is_registered(word) && keeper_of(origin) == DeviceIndex::Keeper::kDriver)
    return;
  if (after == Mark::kReachable && word != node && !stands_for_start(word, node))
    after = Mark::kPossible;
  if (after == before || node == leader_) return;
  if (may_be_object && postpones_code_ && after == Mark::kReachable && python_->is_code(word, node))
    return postponed_.push_back({node, origin.way});
  nodes_.set_mark(node, after);
  // An earlier leader has marked all that it points to already.
  if (node < leader_) return;
  Holders::Way way = after == Mark::kPossible ? kOnlyPossible : Holders::Way{};
  if (after == Mark::kReachable && origin.root != nullptr) {
    const auto facts = nodes_.describe(node);
    way = holders_.way_from(*origin.root, word_address, facts ? facts->site : 0);
  } else if (after == Mark::kReachable) {
    way = origin.way;
  }
  pending_.push_back({node, way});
}

void Marker::keep(const Pending& pending) {
  const Mark before = nodes_.mark_of(pending.node);
  if (before != Mark::kUnreached && before != Mark::kPossible) return;
  nodes_.set_mark(pending.node, Mark::kReachable);
  pending_.push_back(pending);
}

void Marker::scan_block(const Pending& pending) {
  const Node node = pending.node;
  Origin origin = {leader_ != 0 ? Mark::kIndirect : nodes_.mark_of(node), nullptr, node};
  if (pending.way == kOnlyPossible && origin.passes_on != Mark::kPossible) return;
  if (origin.passes_on == Mark::kExempt) origin.passes_on = Mark::kReachable;
  const auto facts = nodes_.describe(node);
  if (!facts) return;
  const Range bytes = facts->bytes;
  // After Python's shutdown, the scan before it knows who held its objects.
  if (pending.way.root != 0 && !(Nodes::is_small(node) && python_exit::knows_holders())) {
    origin.way = {pending.way.root, facts->site};
    holders_.add(pending.way, facts->site,
                 facts->counting == Counting::kExact
                     ? bytes.size()
                     : sampling::weight_of(bytes.size(), facts->counting).amount.bytes);
  }
  if (node >= Nodes::kOnDevice) return;
  // The block may only have an int's old contents, so its own words count too.
  if (const uintptr_t address =
          python_ != nullptr && node < Nodes::kInTable ? python_->address_in(bytes) : 0)
    scan_words({address_of(&address), address_of(&address + 1)}, origin);
  if (python_ != nullptr && Nodes::is_small(node)) return scan(python_->words_of(bytes), origin);
  if (bytes.size() >= BlockIndex::kLargeBytes)
    return space_.for_each_written(bytes, [&](Range words) { scan(words, origin); });
  // A pool of the table's may have unmapped it without a word.
  if (node < Nodes::kInTable ||
      (bytes.size() != 0 && is_readable(bytes.begin) && is_readable(bytes.end - 1))) {
    scan(bytes, origin);
  }
}

void Marker::prefetch_targets(Node node) const {
  if (!Nodes::is_small(node)) return;
  const SmallIndex::Item& item = nodes_.small().items()[node - Nodes::kSmall];
  for (uintptr_t at = item.address; at + 8 <= item.address + item.size; at += 8)
    nodes_.small().prefetch_for(block::load(at));
}

// Breadth first, so that a block's holders are the nearest ones.
void Marker::scan_pending() {
  constexpr size_t kLookAhead = 16;
  while (!pending_.empty()) {
    std::swap<Buffer<Pending>>(pending_, in_hand_);
    pending_.resize(0);
    for (size_t next = 0, fetched = 0; next < in_hand_.size(); ++next) {
      for (; fetched < std::min(next + kLookAhead, in_hand_.size()); ++fetched) {
        const uintptr_t start = nodes_.start_of(in_hand_[fetched].node);
        __builtin_prefetch(pointer_to(start - block::kHeaderBytes));
        __builtin_prefetch(pointer_to(start + 48));
      }
      if (next + kLookAhead / 2 < in_hand_.size())
        prefetch_targets(in_hand_[next + kLookAhead / 2].node);
      if (next + 2 * kLookAhead < in_hand_.size())
        nodes_.prefetch(in_hand_[next + 2 * kLookAhead].node);
      scan_block(in_hand_[next]);
    }
  }
}

bool Marker::keep_what_python_will_free_or_has_dropped() {
  if (python_exit::applies()) {
    nodes_.for_each([&](Node node) {
      if (nodes_.mark_of(node) != Mark::kReachable && nodes_.is_pythons(node) &&
          python_exit::forgives(nodes_, node)) {
        keep({node});
      }
    });
    scan_pending();
  }
  const bool is_whole = python_->for_each_garbage([&](Node node) { keep({node}); });
  scan_pending();
  return is_whole;
}

// Each lost block leads those that it points to, until a later one turns out to lead it.
void Marker::lead(Node node) {
  if (nodes_.mark_of(node) != Mark::kUnreached) return;
  leader_ = node;
  pending_.push_back({node});
  scan_pending();
}

bool Marker::finish() {
  scan_pending();
  for (const Pending& code : postponed_) keep(code);
  for (const uintptr_t user : nodes_.with_headers().exempt_blocks()) pending_.push_back({user});
  nodes_.for_each_without_header([&](Node node) {
    if (nodes_.mark_of(node) == Mark::kExempt) pending_.push_back({node});
  });
  scan_pending();
  const bool knows_garbage = python_ == nullptr || keep_what_python_will_free_or_has_dropped();
  keep_device_blocks_for_other_reasons();
  nodes_.for_each([&](Node node) { lead(node); });
  return knows_garbage && !pending_.failed() && !in_hand_.failed() && !postponed_.failed();
}

// Valgrind's four heuristics, for the interior pointers that C++ and some allocators' users keep. A
// word with a tag in its top bits may be a pointer or may not, so it never passes. Python
// keeps many kinds, to its own blocks.
bool Marker::stands_for_start(uintptr_t pointer, Node node) const {
  if (nodes_.is_pythons(node)) return pointer <= arch::kAddressMask;
  if (node >= Nodes::kOnDevice && nodes_.on_devices().items()[node - Nodes::kOnDevice].is_virtual)
    return true;
  if (node >= Nodes::kInTable) return pointer == nodes_.start_of(node);
  const uintptr_t user = node;
  const auto block = BlockIndex::describe(user);
  if (!block || pointer % 8 != 0 || pointer > arch::kAddressMask ||
      (block->size >= BlockIndex::kLargeBytes &&
       !(is_readable(user) && is_readable(pointer - 8) && is_readable(pointer)))) {
    return false;
  }
  const uint64_t first = block::load(user);
  const uint64_t offset = pointer - user;
  // After a count of elements, as new[] stores, or of bytes.
  if (offset == 8 || (is_power_of_two(offset) && block->tag.family() == Family::kNewArray)) {
    const uint64_t count = block::load(pointer - 8);
    const uint64_t rest = block->size - offset;
    if (count != 0 ? rest % count == 0 : rest == 0) return true;
  }
  // After the length, capacity and reference count of a copy-on-write std::string.
  if (offset == 24 && block::load(user + 8) == block->size - 25 && first <= block->size - 25) {
    return true;
  }
  // At a second base class.
  return offset + 8 <= block->size && is_vtable(first) && is_vtable(block::load(pointer));
}

bool Marker::is_vtable(uintptr_t address) const {
  constexpr auto kFile = AddressSpace::Region::Kind::kFile;
  const auto* table = address % 8 == 0 ? space_.region_at(address) : nullptr;
  if (table == nullptr || table->kind != kFile || table->shared || !is_readable(address)) {
    return false;
  }
  // Abstract classes leave the slots of their destructors empty.
  const uintptr_t end = std::min(address + 32, align_up(address + 1, page_size()));
  while (address + 8 < end && block::load(address) == 0) address += 8;
  const auto* code = space_.region_at(block::load(address));
  return code != nullptr && code->executable && code->kind == kFile;
}

}  // namespace heapledger
