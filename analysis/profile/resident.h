// The parts of a process's resident memory, and their growth where no site's bytes grow.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/profile/trend.h"
#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

enum class Part : uint8_t { kFiles, kMappings, kMalloc, kAllocator, kStacks, kTool, kRest, kCount };
inline constexpr size_t kPartCount = static_cast<size_t>(Part::kCount);

struct PartWords {
  std::string_view key;  // In JSON.
  std::string_view label;
};
const PartWords& words_for(Part part);
// The label, which for a process that was joined late says what else the rest holds.
std::string_view label_of(Part part, const ledger::Process& process);

// They add up to the resident bytes. `malloc_outstanding` stands in where that part was not
// measured.
std::array<uint64_t, kPartCount> parts_of(const wire::Memory& memory, uint64_t malloc_outstanding);

struct PartGrowth {
  Part part = Part::kRest;
  Growth growth;
  // By the gate. Files can be dropped, and heapledger's own memory is not the program's fault.
  bool is_counted = false;
};

// Of the parts that no site explains, those that grow and take the process with them.
std::vector<PartGrowth> find_growing_parts(const ledger::Process& process);

// For a process whose parts were not measured as it ran: by how much its resident memory has kept
// rising beyond its heaps. 0 if it has not.
uint64_t unexplained_rise(const ledger::Process& process);

// Whether the program's small blocks came from heapledger's allocator and not from its own.
bool has_stand_in_allocator(const ledger::Process& process);

}  // namespace heapledger::analysis
