#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/report/json_writer.h"

namespace heapledger::analysis {

// The fields that say which heap a scope or site is in.
void write_heap(JsonWriter& json, const Heap& heap);

// Writes the parts of a profile that a report and a diff both hold.
class ProfileJson {
 public:
  // With `shares_frames`, a stack is a number, which shared_frames() explains at the end.
  ProfileJson(JsonWriter& json, const Profile& profile, bool shares_frames = false)
      : json_(json),
        profile_(profile),
        frames_(profile.frames().size()),
        shares_frames_(shares_frames) {}

  void stack(std::string_view name, const ProcessProfile& process, uint32_t node);
  void shared_frames();
  void chain(const Chain& scopes);
  // Which questions the run can answer.
  void checks(std::string_view name);
  void finding_fields(const ProcessProfile& process, const Finding& finding);

 private:
  [[nodiscard]] std::string render(const Frame& frame) const;
  std::optional<uint32_t> shared_stack();

  JsonWriter& json_;
  const Profile& profile_;
  std::vector<std::string> frames_;  // Each is rendered once.
  Stack stack_;
  bool shares_frames_;
  absl::flat_hash_map<uint64_t, uint32_t> stack_numbers_;
  std::vector<std::pair<const Frame*, std::optional<uint32_t>>> shared_stacks_;  // With the caller.
};

}  // namespace heapledger::analysis
