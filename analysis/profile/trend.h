// Whether memory grows: puts a recorded timeline to the model of rise.h, and names the answer.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

enum class Trend : uint8_t { kUnknown, kSteady, kOneOff, kGrowing, kCount };

std::string_view trend_name(Trend trend);

// Why memory that rose is not called growing, and has an unknown trend.
enum class Doubt : uint8_t { kNone, kLateRise, kFewSamples, kMayReplaceOlder };

struct Growth {
  Trend trend = Trend::kUnknown;
  Doubt doubt = Doubt::kNone;
  uint64_t bytes_per_second = 0;  // If it is growing.
  uint64_t gained_bytes = 0;      // Over the run, if it is growing or in doubt.
  uint64_t missing_us = 0;        // How much longer a late rise must go on to be judged.
  // If it is sampled: the fastest growth that its samples do not rule out.
  uint64_t missable_bytes_per_second = 0;
  wire::Amount peak{};  // The most that was outstanding at one moment.
};

// No trend is judged on less.
inline constexpr uint64_t kShortestRunUs = 250'000;

// A run that is no longer than this may be all start-up.
inline constexpr uint64_t kLongestStartUpUs = 10'000'000;

// How much of the run the moments cover.
uint64_t watched_us(std::span<const ledger::Moment> moments);

// Whether so few moments could hide a steady rise in one step, as they do without the timer thread.
// An idle process has few too, but its heap does not change between them.
bool has_too_few_moments(const ledger::Process& process);

// For a site, or for any sum of sites of one heap.
Growth find_growth(std::span<const ledger::Sample> timeline, const ledger::Process& process,
                   uint32_t heap, const wire::Amount& allocated, double allocated_variance);

// For bytes that the kernel has counted, which are exact in every mode.
Growth find_resident_growth(std::span<const ledger::Sample> timeline,
                            const ledger::Process& process);

}  // namespace heapledger::analysis
