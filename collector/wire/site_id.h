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

// Depends on the build ID, or on the file's name where there is none; never on its folder.
constexpr uint64_t module_identity(std::string_view build_id, std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  uint64_t identity = 1;
  for (const char byte : build_id.empty() ? path : build_id) {
    identity = mix_id(identity, static_cast<uint8_t>(byte));
  }
  return identity;
}

// Add the stack's frames from the innermost outwards. Leave out those of generated code and of the
// interposer, whose addresses say nothing about the program.
class SiteId {
 public:
  explicit constexpr SiteId(Entry entry) : state_(is_mapping(entry) ? 2 : 1) {}

  constexpr void add_frame(uint64_t identity, uint64_t offset) {
    state_ = mix_id(mix_id(state_, identity), offset);
  }

  // Shown as 16 hexadecimal digits.
  [[nodiscard]] constexpr uint64_t value() const { return state_; }

 private:
  uint64_t state_;
};

}  // namespace heapledger::wire
