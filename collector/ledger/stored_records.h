// The records that only a collector writes. The first two belong to the ledger as a whole.
#pragma once

#include <cstdint>
#include <string_view>

#include "collector/wire/records.h"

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

}  // namespace heapledger::ledger
