// What the kernel tells of a process that is not our child.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/os/descriptor.h"

namespace heapledger::os {

// Goes on meaning the same process after its pid is used again.
class OtherProcess {
 public:
  OtherProcess() = default;
  explicit OtherProcess(pid_t pid);

  // As waitpid would give it, if the process ends within `patience` and the kernel tells. Before
  // Linux 6.15 it tells only until the parent has reaped it, and only those who may trace it.
  [[nodiscard]] std::optional<int> wait_status(std::chrono::milliseconds patience) const;

 private:
  [[nodiscard]] bool is_reaped() const;
  [[nodiscard]] std::optional<int> status_of_zombie() const;
  [[nodiscard]] std::optional<int> status_of_reaped() const;

  pid_t pid_ = 0;
  Descriptor handle_;
};

struct MappedFile {
  std::string path;
  dev_t device = 0;
  ino_t inode = 0;
};

// The files whose code the process has mapped; none if we may not look.
std::vector<MappedFile> mapped_code_files(pid_t pid);

// Opens that very file, through the process's root if it has one of its own, if its size is wanted.
Descriptor open_mapped_file(pid_t pid, const MappedFile& file,
                            const std::function<bool(uint64_t)>& is_wanted_size);

bool holds_socket(pid_t pid, uint64_t inode);

}  // namespace heapledger::os
