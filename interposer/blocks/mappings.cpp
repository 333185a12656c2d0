#include "interposer/blocks/mappings.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "interposer/accounts/heaps.h"
#include "interposer/platform/arena.h"
#include "interposer/platform/ordered_map.h"
#include "interposer/process/process.h"

namespace heapledger::mappings {
namespace {

// What the pieces of one mapping share.
struct Whole {
  size_t pieces;
  size_t open_bytes;
  Whole* next_spare;
};

// A part of a mapping that is all open or all closed.
struct Piece {
  Mapping mapping;
  Whole* whole;
};

constinit OrderedMap<Piece> pieces HEAPLEDGER_GUARDED_BY(mappings_lock);  // By their starts.
constinit Whole* spare_wholes HEAPLEDGER_GUARDED_BY(mappings_lock) = nullptr;
constinit std::atomic<size_t> closed_pieces = 0;
constinit std::atomic<bool> is_changing = false;

// Handlers may call mmap, and must not find the tree in mid-change.
class HEAPLEDGER_LOCK_FACT(scoped_lockable) Access {
 public:
  // A fork in mid-change costs the child its table, so a reader says that it is none.
  enum Purpose : bool { kRead, kChange };

  explicit Access(Purpose purpose = kChange)
      HEAPLEDGER_LOCK_FACT(acquire_capability(wiped_at_fork().mappings_lock))
      : locked_(wiped_at_fork().mappings_lock) {
    if (locked_) is_changing = purpose == kChange;
  }
  ~Access() HEAPLEDGER_LOCK_FACT(release_capability()) {
    if (locked_) is_changing = false;
  }
  explicit operator bool() const { return static_cast<bool>(locked_); }

 private:
  SignalBlock blocked_;
  Locked locked_;
};

// The lowest piece which ends above `address`, or null.
HEAPLEDGER_REQUIRES(mappings_lock) Piece* first_ending_above(uintptr_t address) {
  Piece* below = pieces.last_up_to(address);
  return below != nullptr && below->mapping.range.end > address ? below
                                                                : pieces.first_from(address);
}

HEAPLEDGER_REQUIRES(mappings_lock) Piece* insert(const Mapping& mapping, Whole& whole) {
  Piece* piece = pieces.insert(mapping.range.begin, {mapping, &whole});
  if (piece == nullptr) return nullptr;
  ++whole.pieces;
  if (mapping.is_closed) ++closed_pieces;
  return piece;
}

HEAPLEDGER_REQUIRES(mappings_lock) void erase(const Piece& piece) {
  if (piece.mapping.is_closed) --closed_pieces;
  Whole* whole = piece.whole;
  if (--whole->pieces == 0) whole->next_spare = std::exchange(spare_wholes, whole);
  pieces.erase(piece.mapping.range.begin);
}

void count_opening(SiteCounters* counters, const Piece& piece) {
  const size_t bytes = piece.mapping.range.size();
  const bool is_first = piece.whole->open_bytes == 0;
  piece.whole->open_bytes += bytes;
  const wire::Amount amount = {bytes, is_first ? 1U : 0U};
  if (counters != nullptr &&
      counters->add(piece.mapping.site, amount) != SiteCounters::kNotCounted) {
    heaps::rise(wire::kMmapHeap, amount);
  }
}

void count_closing(SiteCounters* counters, const Piece& piece) {
  const size_t bytes = piece.mapping.range.size();
  const bool is_last = (piece.whole->open_bytes -= bytes) == 0;
  const wire::Amount amount = {bytes, is_last ? 1U : 0U};
  if (counters != nullptr && counters->remove(piece.mapping.site, amount))
    heaps::fall(wire::kMmapHeap, amount);
}

// Afterwards no piece lies on both sides of `address`.
HEAPLEDGER_REQUIRES(mappings_lock) void split_at(uintptr_t address) {
  Piece* piece = first_ending_above(address);
  if (piece == nullptr || piece->mapping.range.begin >= address) return;
  Mapping upper = piece->mapping;
  upper.range.begin = piece->mapping.range.end = address;
  insert(upper, *piece->whole);
}

HEAPLEDGER_REQUIRES(mappings_lock) void join_at(uintptr_t address) {
  Piece* below = first_ending_above(address - 1);
  Piece* above = first_ending_above(address);
  if (above == nullptr || below == above) return;
  Mapping& lower = below->mapping;
  const Mapping upper = above->mapping;
  if (below->whole != above->whole || lower.is_closed != upper.is_closed ||
      lower.range.end != upper.range.begin) {
    return;
  }
  erase(*above);
  lower.range.end = upper.range.end;
}

// `change` may erase the piece.
HEAPLEDGER_REQUIRES(mappings_lock)
void for_each_piece_in(Range range, FunctionRef<void(Piece&)> change) {
  split_at(range.begin);
  split_at(range.end);
  for (Piece* piece = first_ending_above(range.begin);
       piece != nullptr && piece->mapping.range.begin < range.end;
       piece = first_ending_above(range.begin)) {
    range.begin = piece->mapping.range.end;
    change(*piece);
  }
}

HEAPLEDGER_REQUIRES(mappings_lock) void cut(SiteCounters* counters, Range range) {
  for_each_piece_in(range, [&](Piece& piece) {
    wiped_at_fork().mappings_lock.assume_held();
    if (!piece.mapping.is_closed) count_closing(counters, piece);
    erase(piece);
  });
}

}  // namespace

void add(SiteCounters* counters, const Mapping& mapping) {
  const Access access;
  if (!access || mapping.range.size() == 0) return;
  cut(counters, mapping.range);
  Whole* whole = spare_wholes != nullptr ? std::exchange(spare_wholes, spare_wholes->next_spare)
                                         : arena::allocate_array<Whole>(1);
  if (whole == nullptr) return;
  *whole = {};
  const Piece* piece = insert(mapping, *whole);
  if (piece != nullptr && !mapping.is_closed) count_opening(counters, *piece);
}

void remove(SiteCounters* counters, Range range) {
  if (const Access access; access && range.size() != 0) cut(counters, range);
}

void set_closed(SiteCounters* counters, Range range, bool is_closed) {
  const Access access;
  if (!access || range.size() == 0) return;
  for_each_piece_in(range, [&](Piece& piece) {
    wiped_at_fork().mappings_lock.assume_held();
    if (std::exchange(piece.mapping.is_closed, is_closed) != is_closed) {
      closed_pieces += is_closed ? 1 : SIZE_MAX;
      (is_closed ? count_closing : count_opening)(counters, piece);
    }
    join_at(piece.mapping.range.begin);
  });
  join_at(range.end);
}

bool any_is_closed() { return closed_pieces != 0; }

std::optional<Mapping> at(uintptr_t address) {
  const Access access(Access::kRead);
  Piece* piece = access ? first_ending_above(address) : nullptr;
  if (piece == nullptr || !piece->mapping.range.contains(address)) return std::nullopt;
  return piece->mapping;
}

bool for_each(FunctionRef<void(const Mapping&)> visit) {
  const Access access(Access::kRead);
  if (!access) return false;
  for (Piece* piece = first_ending_above(0); piece != nullptr;
       piece = first_ending_above(piece->mapping.range.end)) {
    visit(piece->mapping);
  }
  return true;
}

HEAPLEDGER_RUNS_ALONE void recover_after_fork() {
  if (!is_changing.exchange(false)) return;
  pieces = {};
  spare_wholes = nullptr;
}

}  // namespace heapledger::mappings
