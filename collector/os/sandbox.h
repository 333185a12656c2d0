// Runs work on untrusted files in processes of their own, so that a crash, a hang or a gigabyte of
// debug information costs the caller one answer and nothing else.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collector/os/descriptor.h"

namespace heapledger::os {

class Sandbox {
 public:
  // Called in a fresh process without capabilities. The file may be missing.
  using Work = std::function<std::string(std::string_view request, Descriptor file)>;

  // Forks the parent of those processes, so it must be called before any thread is started.
  static absl::StatusOr<std::unique_ptr<Sandbox>> start(const Work& work);
  ~Sandbox();

  // Any thread may call this.
  [[nodiscard]] absl::StatusOr<std::string> run(std::string_view request,
                                                const Descriptor& file) const;

 private:
  Sandbox(Descriptor socket, pid_t pid) : socket_(std::move(socket)), pid_(pid) {}

  Descriptor socket_;
  pid_t pid_;
};

// From now on this process can open only what lies in `folders`, and only to read it. Where the
// kernel lacks Landlock, that holds only for open_regular_file.
void confine_to(const std::vector<std::string>& folders);

}  // namespace heapledger::os
