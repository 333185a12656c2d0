// A descriptor that the program must not notice: far above its own, closed on exec, shielded by the
// wrappers of close and dup2, and checked before each use in case a raw system call got past them.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>

#include "interposer/platform/file.h"

namespace heapledger {

class HiddenDescriptor {
 public:
  // Takes a copy in place of the present one. On failure it keeps that, and returns the error.
  long adopt(const File& file);

  // Closes its own, and leaves `other` without one.
  void take_file_of(HiddenDescriptor& other);

  // -1 if there is none, or it is not ours any more.
  int checked();
  [[nodiscard]] int number() const { return number_; }

  // Frees the number for the program.
  void move_away();
  void close();

 private:
  std::atomic<int> number_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

namespace hidden {

// Changed under the stream lock.
inline constinit HiddenDescriptor stream;
inline constinit HiddenDescriptor guest_stream;
inline constinit HiddenDescriptor leash;  // collector/wire/attach.h
inline constinit HiddenDescriptor process_status;
inline constinit HiddenDescriptor memory_map;
inline constinit HiddenDescriptor memory_sizes;
inline constinit HiddenDescriptor memory;  // Only under an inherited filter (platform/sandbox.h).

inline constexpr std::array kAll = {&stream,     &guest_stream, &leash, &process_status,
                                    &memory_map, &memory_sizes, &memory};

}  // namespace hidden
}  // namespace heapledger
