#include "interposer/heap/mappings.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "interposer/platform/arena.h"
#include "interposer/process/process.h"

namespace heapledger::mappings {
namespace {

// What is left of a mapping. The pieces form a treap, ordered by address.
struct Piece {
  Mapping mapping;
  Piece* lower;
  Piece* higher;
  Piece* next_sibling;  // A ring of the pieces of one mapping.
  Piece* previous_sibling;
  uint32_t priority;
};

constinit Piece* root = nullptr;
constinit Piece* spare_pieces = nullptr;
constinit std::atomic<bool> is_changing = false;

// Handlers may call mmap, and must not find the tree in mid-change.
class Access {
 public:
  Access() : locked_(incarnation().mappings_lock) {
    if (locked_) is_changing = true;
  }
  ~Access() {
    if (locked_) is_changing = false;
  }
  explicit operator bool() const { return static_cast<bool>(locked_); }

 private:
  SignalBlock blocked_;
  Locked locked_;
};

// The link that leads to the lowest piece which ends above `address`, or null.
Piece** first_ending_above(uintptr_t address) {
  Piece** found = nullptr;
  for (Piece** link = &root; *link != nullptr;) {
    const bool ends_above = (*link)->mapping.range.end > address;
    if (ends_above) found = link;
    link = ends_above ? &(*link)->lower : &(*link)->higher;
  }
  return found;
}

Piece* insert(const Mapping& mapping) {
  static constinit uint32_t random = 1;
  Piece* piece = spare_pieces != nullptr ? std::exchange(spare_pieces, spare_pieces->lower)
                                         : arena::allocate_array<Piece>(1);
  if (piece == nullptr) return nullptr;
  random = random * 1664525 + 1013904223;
  *piece = {mapping, nullptr, nullptr, piece, piece, random};
  const auto is_lower = [&](const Piece* other) {
    return other->mapping.range.begin < mapping.range.begin;
  };
  Piece** link = &root;
  while (*link != nullptr && (*link)->priority > piece->priority) {
    link = is_lower(*link) ? &(*link)->higher : &(*link)->lower;
  }
  Piece** lower_end = &piece->lower;
  Piece** higher_end = &piece->higher;
  for (Piece* rest = std::exchange(*link, piece); rest != nullptr;) {
    Piece**& end = is_lower(rest) ? lower_end : higher_end;
    *end = rest;
    end = is_lower(rest) ? &rest->higher : &rest->lower;
    rest = std::exchange(*end, nullptr);
  }
  return piece;
}

// Returns whether it was the last piece of its mapping.
bool erase(Piece** link) {
  Piece* piece = *link;
  Piece* lower = piece->lower;
  Piece* higher = piece->higher;
  while (lower != nullptr && higher != nullptr) {
    if (lower->priority > higher->priority) {
      *link = lower;
      link = &lower->higher;
      lower = lower->higher;
    } else {
      *link = higher;
      link = &higher->lower;
      higher = higher->lower;
    }
  }
  *link = lower != nullptr ? lower : higher;
  const bool was_last = piece->next_sibling == piece;
  piece->previous_sibling->next_sibling = piece->next_sibling;
  piece->next_sibling->previous_sibling = piece->previous_sibling;
  piece->lower = std::exchange(spare_pieces, piece);
  return was_last;
}

void cut(SiteCounters* counters, Range range) {
  for (Piece** link = first_ending_above(range.begin);
       link != nullptr && (*link)->mapping.range.begin < range.end;
       link = first_ending_above(range.begin)) {
    Piece* piece = *link;
    const Mapping whole = piece->mapping;
    const Range gone = {std::max(whole.range.begin, range.begin),
                        std::min(whole.range.end, range.end)};
    bool all_gone = false;
    if (gone.size() == whole.range.size()) {
      all_gone = erase(link);
    } else if (gone.begin == whole.range.begin) {
      piece->mapping.range.begin = gone.end;
    } else {
      piece->mapping.range.end = gone.begin;
      Mapping upper = whole;
      upper.range.begin = gone.end;
      if (Piece* sibling = upper.range.size() != 0 ? insert(upper) : nullptr) {
        sibling->previous_sibling = piece;
        sibling->next_sibling = std::exchange(piece->next_sibling, sibling);
        sibling->next_sibling->previous_sibling = sibling;
      }
    }
    if (counters != nullptr) counters->remove(whole.site, {gone.size(), all_gone ? 1U : 0U});
  }
}

}  // namespace

void add(SiteCounters* counters, const Mapping& mapping) {
  const Access access;
  if (!access || mapping.range.size() == 0) return;
  cut(counters, mapping.range);
  if (insert(mapping) != nullptr && counters != nullptr) {
    counters->add(mapping.site, {mapping.range.size(), 1});
  }
}

void remove(SiteCounters* counters, Range range) {
  if (const Access access; access && range.size() != 0) cut(counters, range);
}

std::optional<Mapping> at(uintptr_t address) {
  const Access access;
  Piece** link = access ? first_ending_above(address) : nullptr;
  if (link == nullptr || !(*link)->mapping.range.contains(address)) return std::nullopt;
  return (*link)->mapping;
}

bool for_each(FunctionRef<void(const Mapping&)> visit) {
  const Access access;
  if (!access) return false;
  for (Piece** link = first_ending_above(0); link != nullptr;
       link = first_ending_above((*link)->mapping.range.end)) {
    visit((*link)->mapping);
  }
  return true;
}

void recover_after_fork() {
  if (is_changing.exchange(false)) root = spare_pieces = nullptr;
}

}  // namespace heapledger::mappings
