// What keeps a site's reachable bytes alive, in names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/process_profile.h"

namespace heapledger::analysis {

struct HolderStep {
  wire::HolderKind kind = wire::HolderKind::kOther;
  std::string name;  // The variable, or the function that made the block or mapping. May be empty.
  const CodeModule* module = nullptr;  // Of that variable or function.
  uint64_t offset = 0;                 // Of a variable.
  std::string place{};                 // The line of a Python function.
  bool is_interpreters = false;  // A block that Python made for itself, which tells a user nothing.
  std::optional<uint64_t> site{};  // The ID of the block's or mapping's.
};

struct HeldBy {
  std::vector<HolderStep> steps;  // From the root inwards; empty if none is known.
  uint64_t bytes = 0;             // That the root keeps, at least.
};

HeldBy holders_of(const ProcessProfile& process, const Site& site);

std::string_view holder_kind_name(wire::HolderKind kind);

// "held by the global `sessions`, through `remember`"; empty if nothing is known.
std::string held_by_phrase(const ProcessProfile& process, const Site& site);

}  // namespace heapledger::analysis
