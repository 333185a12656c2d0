// Scans a forked copy of the process, so that the program is paused only for the fork.
//
// The copy sends no SIGCHLD, wait() does not see it, it holds none of the program's descriptors,
// and it dies with the thread that made it. It is the first that the kernel kills for memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "interposer/scan/leak_scan.h"

namespace heapledger {

class ForkedCopy {
 public:
  // With the world stopped. There is no copy if the process is small, if it might need more than
  // `spare_bytes`, or if a fork could harm the program.
  ForkedCopy(AddressSpace& space, uint64_t spare_bytes);
  ~ForkedCopy();
  ForkedCopy(const ForkedCopy&) = delete;
  ForkedCopy& operator=(const ForkedCopy&) = delete;

  explicit operator bool() const { return pid_ > 0; }

  // Waits for it, but fails as soon as `gives_up` is set. Empty if the copy could not work here.
  std::optional<LeakScan> result(const std::atomic<uint32_t>& gives_up);

  // From any thread, before exec: the next program would find a child that it never made.
  static void end_any();
  // In a child that the program has forked.
  static void forget();

 private:
  long pid_ = 0;
  Range mailbox_;
};

}  // namespace heapledger
