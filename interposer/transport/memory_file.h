#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "interposer/platform/file.h"

namespace heapledger {

// An empty file without a name, in memory, for passing that many bytes to a collector.
inline File memory_file_for(uint64_t bytes) {
  // Beyond the limit on file size, writing would raise SIGXFSZ.
  if (bytes > resource_limit(RLIMIT_FSIZE).rlim_cur) return File(long{-EFBIG});
  return forbidden_calls[SYS_memfd_create]
             ? File("/dev/shm", O_TMPFILE | O_RDWR, 0600)
             : File(kernel(SYS_memfd_create, "heapledger", MFD_CLOEXEC));
}

}  // namespace heapledger
