#include "interposer/scan/python_graph.h"

#include <algorithm>
#include <utility>

#include "interposer/scan/python_exit.h"

namespace heapledger {
namespace {

using python::interpreter;
using python::kGcHeaderBytes;

// The collector's links and the interpreter's references keep flags in their lowest bits.
uintptr_t untagged(uintptr_t word) { return word & ~uintptr_t{3}; }

// Before the collector's header there may be a dict's two words, and the debug allocator's two.
constexpr size_t kLastHeaderOffset = 32;

// An address has some of these, and a count of references none.
constexpr uint64_t kBitsOfNoCount = uint64_t{0x7fff} << 32;

}  // namespace

bool PythonGraph::has_container_after(uintptr_t header) {
  const uint64_t flags = reader_.flags_of_type(reader_.type_of(header + kGcHeaderBytes));
  return (flags & python::kIsCollected) != 0;
}

// Its referent follows its type.
bool PythonGraph::is_in_weak_reference(Node source, uintptr_t word_address) {
  if (!Nodes::is_small(source) || word_address - nodes_.start_of(source) != 2 * kGcHeaderBytes)
    return false;
  const uintptr_t type = block::load(word_address - 8);
  const auto& weak_types = interpreter.weak_types;
  return type != 0 && (std::ranges::count(weak_types, type) != 0 ||
                       reader_.pages().word_at(type + python::kBaseOffset) == weak_types[0]);
}

bool PythonGraph::is_collectors_link(Node source, uintptr_t word_address, Node node) {
  // This spares most words a look at their target.
  if (Nodes::is_small(source)) {
    const SmallIndex::Item& item = nodes_.small().items()[source - Nodes::kSmall];
    const uintptr_t object = align_down(word_address, kGcHeaderBytes) + kGcHeaderBytes;
    if (object - item.address >
            std::min<size_t>(kLastHeaderOffset + kGcHeaderBytes, item.size - 16) ||
        item.size < 32 || (block::load(object) & kBitsOfNoCount) != 0) {
      return false;
    }
  }
  const uintptr_t header = untagged(block::load(word_address));
  if (header % kGcHeaderBytes != 0 || header - nodes_.start_of(node) > kLastHeaderOffset ||
      (!Nodes::is_small(node) && !reader_.pages().cover(header, kGcHeaderBytes))) {
    return false;
  }
  const bool links_back = untagged(block::load(header + 8)) == word_address ||
                          untagged(block::load(header)) == word_address - 8;
  return links_back && has_container_after(header);
}

Range PythonGraph::words_of(Range small_block) const {
  const auto word = [&](size_t number) { return block::load(small_block.begin + 8 * number); };
  const auto only = [&](size_t number) {
    return Range{small_block.begin + 8 * number, small_block.begin + 8 * number + 8};
  };
  const size_t size = small_block.size();
  if (size > python::kTextStateOffset + 8 && word(1) == interpreter.str_type) {
    const bool is_ascii = (word(4) & 0x60) == 0x60;
    const auto& starts = interpreter.layout.text;
    const size_t header = is_ascii ? starts.ascii : starts.other;
    // A list's items may have that class in the same place.
    const size_t width = word(4) >> 2 & 7;
    if (width != 0 && size == header + (word(2) + 1) * width)
      return {only(4).end, small_block.begin + header};
  }
  if (size < 48 || !is_shutting_down_) return small_block;
  // From 3.14 on, the link takes the place of the count.
  const bool links_first = interpreter.layout.minor >= 14;
  const auto is_no_count = [&](uint64_t count) {
    return count == 0 || (links_first && (count & kBitsOfNoCount) != 0);
  };
  // The keys of a dict with eight slots.
  const bool may_be_keys = interpreter.layout.minor <= 10
                               ? size == 168 && word(1) == 8
                               : size == 120 && (word(1) & 0xffff) == 0x0303;
  if (may_be_keys && is_no_count(word(0))) return only(0);
  if (word(0) != 0 || !is_no_count(word(2))) return small_block;
  const auto& types = interpreter.reused_types;
  if (word(3) == 0 || std::ranges::count(types, word(3)) == 0) return small_block;
  return links_first ? only(2) : word(3) == types[0] || word(3) == types[1] ? only(5) : Range{};
}

// It has two digits of 30 bits. From 3.12 on their count follows three flags.
uintptr_t PythonGraph::address_in(Range block) const {
  constexpr size_t kBytes = 32;
  if (block.size() != kBytes ||
      block::load(block.begin + python::kTypeOffset) != interpreter.int_type ||
      block::load(block.begin + python::kLengthOffset) !=
          (interpreter.layout.minor >= 12 ? 2 << 3 : 2)) {
    return 0;
  }
  const uint64_t digits = block::load(block.end - 8);
  const uintptr_t address = digits >> 32 << 30 | static_cast<uint32_t>(digits);
  // What id() returns keeps nothing.
  const Node node = nodes_.holding(address);
  return node == 0 || !nodes_.is_pythons(node) ? address : 0;
}

bool PythonGraph::is_code(uintptr_t object, Node node) {
  if (object % 8 != 0) return false;
  const uintptr_t type = reader_.type_of(object);
  // A class is too large to be small.
  return type == interpreter.module_type || type == interpreter.function_type ||
         (node < Nodes::kSmall && reader_.flags_of_type(object) != 0);
}

uintptr_t PythonGraph::container_in(Node node) {
  const auto facts = nodes_.describe(node);
  if (!facts || node >= Nodes::kInTable) return 0;
  for (uintptr_t header = facts->bytes.begin;
       header <= facts->bytes.begin + kLastHeaderOffset && header + 32 <= facts->bytes.end;
       header += kGcHeaderBytes) {
    const uintptr_t next = untagged(reader_.pages().word_at(header));
    if (next != 0 && untagged(reader_.pages().word_at(next + 8)) == header &&
        has_container_after(header)) {
      return header + kGcHeaderBytes;
    }
  }
  return 0;
}

void PythonGraph::for_each_target(Node node, FunctionRef<void(Unreached&, uintptr_t)> visit) {
  const auto facts = nodes_.describe(node);
  if (!facts) return;
  const auto read = [&](Range words) {
    for (uintptr_t at = align_up(words.begin, 8); at + 8 <= words.end; at += 8) {
      const Node target = nodes_.holding(block::load(at));
      if (target == 0 || nodes_.mark_of(target) != Mark::kUnreached || is_weak(node, at, target)) {
        continue;
      }
      visit(*std::ranges::lower_bound(unreached_, target, {}, &Unreached::node), block::load(at));
    }
  };
  if (facts->bytes.size() >= BlockIndex::kLargeBytes) {
    space_.for_each_written(facts->bytes, read);
  } else if (reader_.pages().cover_all(facts->bytes)) {
    read(facts->bytes);
  }
}

bool PythonGraph::for_each_garbage(FunctionRef<void(Node)> visit) {
  bool has_container = false;
  nodes_.for_each([&](Node node) {
    if (node >= Nodes::kOnDevice || nodes_.mark_of(node) != Mark::kUnreached) return;
    const uintptr_t container = container_in(node);
    has_container |= container != 0;
    unreached_.push_back({node, container});
  });
  if (unreached_.failed() || !has_container) return !unreached_.failed();
  // A native block may point back to its object without a reference, as a tensor does. The shutdown
  // collects what is garbage after all, so then such a pointer need not be given the benefit.
  const bool is_collected_anyway = is_shutting_down_ || python_exit::applies();
  for (const Unreached& source : unreached_) {
    const bool holds_references = !is_collected_anyway || nodes_.is_pythons(source.node);
    for_each_target(source.node, [&](Unreached& target, uintptr_t word) {
      if (target.container != 0 && !holds_references) return;
      if (target.container == 0 || untagged(word) == target.container) ++target.references;
    });
  }
  ScratchBuffer<Node> pending;
  const auto lose = [&](Unreached& block, uintptr_t /*word*/) {
    if (!std::exchange(block.is_lost, true)) pending.push_back(block.node);
  };
  for (Unreached& block : unreached_) {
    // From 3.12 on the count has 32 bits, and is negative for an immortal object.
    const int32_t counted = block.container != 0 ? python::field<int32_t>(block.container) : 1;
    if (counted > static_cast<int64_t>(block.references)) lose(block, 0);
  }
  while (!pending.empty()) for_each_target(pending.pop_back(), lose);
  for (const Unreached& block : unreached_) {
    if (block.container != 0 && !block.is_lost) visit(block.node);
  }
  return !pending.failed();
}

}  // namespace heapledger
