// What follows from figures being estimates. docs/sampling.md gives the rules in words.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

std::string_view mode_name(wire::Mode mode);

// The mode that the process was in last.
wire::Mode last_mode(const ledger::Process& process);

// Whether it was ever in sample mode.
bool is_sampled(const ledger::Process& process);

// Its mean distance between samples; 0 if it never sampled.
uint64_t sample_bytes_of(const ledger::Process& process);

// The time from which every block was recorded. Nothing while the process samples.
std::optional<uint64_t> exact_since_us(const ledger::Process& process);

// Which of its figures are estimates, as a sentence or two; empty if none are.
std::string sampling_note(const ledger::Process& process);

constexpr double variance_of(double standard_error) { return standard_error * standard_error; }
uint64_t standard_error(double variance);

// The variance that an estimate of `truth` has, at one sample for every `sample_bytes`.
double expected_variance(const wire::Amount& truth, uint64_t sample_bytes);

// " ± 1.20 MiB", or nothing for an exact figure.
std::string plus_minus(double variance);

}  // namespace heapledger::analysis
