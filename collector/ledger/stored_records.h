// The records that only a collector writes. The first two belong to the ledger as a whole.
#pragma once

#include <cstdint>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::ledger {

inline constexpr uint64_t kLedgerStream = 0;
inline constexpr uint32_t kFirstStoredType = 32;

// Opens and closes a finished ledger, so that a cut between two chunks is noticed.
struct Seal {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType);
  bool closes = false;

  static bool fields(auto& self, auto&& visit) { return visit(self.closes); }
};

// The pieces of one attachment follow each other, up to the one marked last.
struct AttachmentPiece {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 1);
  std::string_view name;
  bool last = false;
  std::string_view bytes;

  static bool fields(auto& self, auto&& visit) { return visit(self.name, self.last, self.bytes); }
};

// In a process's stream: it was saved on request while it ran.
struct Snapshot {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 2);
  bool is_snapshot = true;

  static bool fields(auto& self, auto&& visit) { return visit(self.is_snapshot); }
};

// Follows the Hello of a client that has a question instead of a stream. Never stored.
inline constexpr auto kCommandType = static_cast<wire::RecordType>(kFirstStoredType + 3);

// The next three hold a process's timeline before its first Tick, which is then its last moment.
// Moments are numbered from 0 in the order of their items.
struct PastMoment {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 4);
  uint64_t time_us = 0;
  uint64_t resident_bytes = 0;
  wire::Memory memory{};

  static bool fields(auto& self, auto&& visit) {
    return visit(self.time_us, self.resident_bytes, self.memory);
  }
};

// A heap's totals from the next PastMoment on.
struct PastTotals {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 5);
  uint32_t heap = 0;
  wire::Amount allocated;
  wire::Amount outstanding;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.heap, self.allocated, self.outstanding);
  }
};

// What a site had outstanding from a PastMoment on. Those of one site come in order.
struct PastSample {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 6);
  uint32_t site = 0;
  uint32_t moment = 0;
  wire::Amount outstanding;
  uint64_t error_bytes = 0;
  bool is_resident = false;  // Then it tells of the pages in use, as wire::Resident does.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.site, self.moment, self.outstanding, self.error_bytes, self.is_resident);
  }
};

// In a process's stream: SeenOutside.
struct Outside {
  static constexpr auto kType = static_cast<wire::RecordType>(kFirstStoredType + 7);
  uint32_t pid = 0;
  std::string_view cgroups;
  MemoryLimit limit;
  MemoryKill memory_kill = MemoryKill::kNo;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.pid, self.cgroups, self.limit, self.memory_kill);
  }
};

}  // namespace heapledger::ledger
