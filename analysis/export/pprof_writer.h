// Writes a gzipped profile.proto, sample by sample.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/base/output.h"
#include "analysis/profile/process_profile.h"

namespace heapledger::analysis {

using PprofLabels = std::vector<std::pair<std::string, std::string>>;

class PprofWriter {
 public:
  // A difference may have wrapped round into a negative number.
  struct Values {
    Amount allocated;
    Amount outstanding;
  };

  PprofWriter(Output& out, std::string_view default_type);
  ~PprofWriter();

  void set_time(uint64_t unix_us, uint64_t duration_us);
  // Before the stacks of a process. The frames of those before it may be gone.
  void start(const FrameTable& frames, size_t process);
  void add(const Stack& stack, const Values& values, const PprofLabels& labels);
  void add_without_stack(std::string_view name, const Values& values, const PprofLabels& labels);
  // Returns the size before compression.
  size_t finish(uint64_t sample_bytes);

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace heapledger::analysis
