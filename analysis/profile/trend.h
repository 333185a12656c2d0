// Whether memory grows. docs/reports.md gives the conditions in words.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

enum class Trend : uint8_t { kUnknown, kSteady, kOneOff, kGrowing, kCount };

std::string_view trend_name(Trend trend);

struct Growth {
  Trend trend = Trend::kUnknown;
  uint64_t bytes_per_second = 0;  // If it is growing.
  wire::Amount peak{};            // The most that was outstanding at one moment.
};

bool is_long_enough_for_trends(std::span<const ledger::Moment> moments);

// A rise that sampling noise could explain leaves the trend unknown.
Growth find_growth(std::span<const ledger::Sample> timeline,
                   std::span<const ledger::Moment> moments, const wire::Amount& allocated,
                   double allocated_variance = 0);

}  // namespace heapledger::analysis
