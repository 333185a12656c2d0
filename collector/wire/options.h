// The recording options, declared once. Each is a flag of `heapledger run` and a variable of the
// preload; both sides parse it with the function in its row.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "collector/wire/option_values.h"
#include "collector/wire/records.h"

namespace heapledger::wire {

// Where to stream: unix:PATH or tcp:HOST:PORT.
inline constexpr std::string_view kCollectorVariable = "HEAPLEDGER_COLLECTOR";
// Sent to the collector in the Hello record.
inline constexpr std::string_view kTokenVariable = "HEAPLEDGER_TOKEN";
// Set to 1 by `heapledger run`. The collector then also listens on the abstract socket named like
// its path, children are followed through a cleared environment, and nothing goes to stderr.
inline constexpr std::string_view kSupervisedVariable = "HEAPLEDGER_SUPERVISED";

enum class GuardSide : uint8_t { kRear, kFront, kExact };
enum class OnError : uint8_t { kContinue, kAbort };
enum class AllocatorChoice : uint8_t { kAuto, kMimalloc, kProgram };

inline constexpr uint32_t kMostFrames = 1024;
inline constexpr uint64_t kMostSampleBytes = uint64_t{1} << 30;

// Strings point into the text that was parsed. The defaults are in kOptionSpecs.
struct OptionValues {
  Mode mode{};
  uint64_t sample_bytes{};
  uint64_t sample_seed{};
  std::string_view guard;  // A list that for_each_guard_rule accepts.
  GuardSide guard_side{};
  OnError on_error{};
  AllocatorChoice allocator{};
  std::string_view output;  // Empty unless it was given.
  uint32_t max_frames{};
  uint64_t quarantine_bytes{};
  bool leak_scan{};
  bool timer_thread{};
  bool python{};
  std::string_view service;
  std::string_view labels;  // A list that for_each_label accepts.
};

struct OptionSpec {
  std::string_view flag;
  std::string_view variable;
  std::string_view values;  // What is accepted, for help and for errors.
  std::string_view default_value;
  std::string_view help;
  bool (*parse)(std::string_view text, OptionValues& options);  // Changes nothing if it fails.
  bool is_default_a_value = true;                               // If not, it is only for the help.

  // Whether `heapledger attach` takes it. Its blocks come from the program's allocator, as they
  // are.
  [[nodiscard]] constexpr bool applies_late() const {
    return !flag.starts_with("guard") && flag != "on-error" && flag != "allocator" &&
           flag != "quarantine-bytes" && flag != "timer-thread";
  }
};

inline constexpr std::array<OptionSpec, 15> kOptionSpecs = {{
    {"mode", "HEAPLEDGER_MODE", "full|track|sample", "full",
     "track records every allocation with its stack and canaries; full also poisons and "
     "quarantines freed blocks and keeps the stack that freed them; sample records a few and "
     "estimates the rest",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"full", "track", "sample"}, options.mode);
     }},
    {"sample-bytes", "HEAPLEDGER_SAMPLE_BYTES", "1..1G", "512K",
     "in sample mode, how many bytes are allocated between two recorded blocks, on average",
     [](std::string_view text, OptionValues& options) {
       uint64_t bytes = 0;
       if (!parse_size(text, bytes) || bytes < 1 || bytes > kMostSampleBytes) return false;
       options.sample_bytes = bytes;
       return true;
     }},
    {"sample-seed", "HEAPLEDGER_SAMPLE_SEED", "NUMBER", "0",
     "other than 0, makes a program that repeats its calls sample the same ones in every run",
     [](std::string_view text, OptionValues& options) {
       return parse_number(text, 10, options.sample_seed);
     }},
    {"guard", "HEAPLEDGER_GUARD", "all|site:ID|module:GLOB|size:MIN-MAX|sample:N,...", "",
     "put the blocks that match any entry against guard pages, so that a bad read or write stops "
     "at the instruction; sample:N takes one in N recorded blocks, from a bounded pool",
     [](std::string_view text, OptionValues& options) {
       if (!for_each_guard_rule(text, [](const GuardRule&) {})) return false;
       options.guard = text;
       return true;
     }},
    {"guard-side", "HEAPLEDGER_GUARD_SIDE", "rear|front|exact", "rear",
     "which end of a guarded block touches the guard page; exact is the rear without the slack "
     "that alignment leaves, so blocks of odd sizes are misaligned, which some programs do not "
     "survive",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"rear", "front", "exact"}, options.guard_side);
     }},
    {"on-error", "HEAPLEDGER_ON_ERROR", "continue|abort", "continue",
     "what the program does after a finding that it can survive",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"continue", "abort"}, options.on_error);
     }},
    {"allocator", "HEAPLEDGER_ALLOCATOR", "auto|mimalloc|program", "auto",
     "where tracked blocks come from; auto takes mimalloc unless the program brings an allocator "
     "of its own or its address space is limited",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"auto", "mimalloc", "program"}, options.allocator);
     }},
    {"output", "HEAPLEDGER_OUTPUT", "LEDGER", "heapledger.PROGRAM.PID.ledger",
     "the ledger to write; %p stands for the process ID",
     [](std::string_view text, OptionValues& options) {
       options.output = text;
       return true;
     },
     /*is_default_a_value=*/false},
    {"max-frames", "HEAPLEDGER_MAX_FRAMES", "1..1024", "128",
     "how many frames of each stack are kept, from the innermost",
     [](std::string_view text, OptionValues& options) {
       uint64_t frames = 0;
       if (!parse_number(text, 10, frames) || frames < 1 || frames > kMostFrames) return false;
       options.max_frames = static_cast<uint32_t>(frames);
       return true;
     }},
    {"quarantine-bytes", "HEAPLEDGER_QUARANTINE_BYTES", "SIZE", "16M",
     "how much freed memory full mode holds back, to find writes after free",
     [](std::string_view text, OptionValues& options) {
       return parse_size(text, options.quarantine_bytes);
     }},
    {"leak-scan", "HEAPLEDGER_LEAK_SCAN", "on|off", "on",
     "whether outstanding blocks are classified as lost or reachable at exit",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"off", "on"}, options.leak_scan);
     }},
    {"timer-thread", "HEAPLEDGER_TIMER_THREAD", "on|off", "on",
     "whether a hidden thread sends updates and checks canaries; without it the program's own "
     "threads send updates while they allocate",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"off", "on"}, options.timer_thread);
     }},
    {"python", "HEAPLEDGER_PYTHON", "on|off", "on",
     "whether stacks have Python's frames, and its small objects are the heap pymalloc",
     [](std::string_view text, OptionValues& options) {
       return parse_choice(text, {"off", "on"}, options.python);
     }},
    {"service", "HEAPLEDGER_SERVICE", "NAME", "",
     "what reports and metrics call the process, in at most 100 bytes; otherwise a name comes from "
     "its systemd unit, pod, script or program",
     [](std::string_view text, OptionValues& options) {
       if (bare(text).size() > kLongestLabel) return false;
       options.service = bare(text);
       return true;
     }},
    {"labels", "HEAPLEDGER_LABELS", "KEY=VALUE,...", "",
     "up to 16 labels for reports and metrics, such as release=7",
     [](std::string_view text, OptionValues& options) {
       if (!for_each_label(text, [](std::string_view, std::string_view) {})) return false;
       options.labels = text;
       return true;
     }},
}};

// Starts with the defaults.
struct Options : OptionValues {
  constexpr Options() {
    for (const OptionSpec& spec : kOptionSpecs) {
      if (spec.is_default_a_value && !spec.parse(spec.default_value, *this)) __builtin_trap();
    }
  }
};

}  // namespace heapledger::wire
