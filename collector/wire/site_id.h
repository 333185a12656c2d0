// The ID of a site, which is the same in every run of the same binaries. The interposer computes it
// for --guard=site:ID and the analysis for reports, and they must agree.
#pragma once

#include <cstdint>
#include <string_view>

#include "collector/wire/records.h"

namespace heapledger::wire {

constexpr uint64_t mix_id(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15;
  return state ^ (state >> 29);
}

constexpr uint64_t text_identity(std::string_view text) {
  uint64_t identity = 1;
  for (const char byte : text) identity = mix_id(identity, static_cast<uint8_t>(byte));
  return identity;
}

// What a file is called wherever it is installed: its name, or "numpy/__init__.py".
constexpr std::string_view portable_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  const bool needs_folder = slash != 0 && path.ends_with("/__init__.py");
  path.remove_prefix((needs_folder ? path.rfind('/', slash - 1) : slash) + 1);
  return path;
}

// Depends on the build ID, or on the portable name where there is none.
constexpr uint64_t module_identity(std::string_view build_id, std::string_view path) {
  return text_identity(build_id.empty() ? portable_name(path) : build_id);
}

// Takes the module's place for a Python frame.
constexpr uint64_t function_identity(uint64_t of_module, uint64_t of_name) {
  return mix_id(of_module, of_name);
}

// Add the stack's frames from the innermost outwards. Leave out those of generated code and of the
// interposer, whose addresses say nothing about the program.
class SiteId {
 public:
  // Users keep IDs in suppressions and scripts, so those of the standard heaps must never change.
  explicit constexpr SiteId(std::string_view heap_name) : state_(text_identity(heap_name)) {
    for (const Heap& heap : kStandardHeaps) {
      if (heap.name == heap_name) state_ = heap.number;
    }
  }

  constexpr void add_frame(uint64_t identity, uint64_t offset) {
    state_ = mix_id(mix_id(state_, identity), offset);
  }

  // Shown as 16 hexadecimal digits.
  [[nodiscard]] constexpr uint64_t value() const { return state_; }

 private:
  uint64_t state_;
};

}  // namespace heapledger::wire
