// Suppression files: LeakSanitizer's lines, Valgrind's entries and `scope:NAME`, in any mixture.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace heapledger::analysis {

// Sets of leak classes.
inline constexpr uint8_t kDefinite = 1;
inline constexpr uint8_t kIndirect = 2;
inline constexpr uint8_t kPossible = 4;
inline constexpr uint8_t kReachable = 8;
inline constexpr uint8_t kAllClasses = 15;

// A line of a Valgrind entry's stack.
struct FramePattern {
  enum class Kind : uint8_t { kFunction, kObject, kSource, kAnyFrames };
  Kind kind = Kind::kAnyFrames;
  std::string glob;
  uint32_t line = 0;  // For kSource; 0 is any.
};

struct Suppression {
  enum class Kind : uint8_t { kAnyFrame, kScope, kLeakStack, kFreeStack };
  Kind kind = Kind::kAnyFrame;
  std::string name;  // The line as written, or the entry's name.
  std::string file;
  size_t line = 0;
  std::string glob;  // For kAnyFrame and kScope.
  uint8_t classes = kAllClasses;
  std::vector<FramePattern> frames;
  // Where one process has more bytes, or bad frees, under it, it suppresses none.
  std::optional<uint64_t> ceiling;
};

// An entry's name may end in this, an amount and "]". Valgrind takes it for part of the name.
inline constexpr std::string_view kCeilingStart = "[at most ";

// Appends the rules that apply to heapledger, and passes over those for other checks and tools.
// `file` names the text in errors.
absl::Status parse_suppressions(std::string_view text, std::string_view file,
                                std::vector<Suppression>& rules);

}  // namespace heapledger::analysis
