#include "interposer/platform/mincore.h"

#include <algorithm>
#include <array>

#include "interposer/platform/lasting.h"

namespace heapledger {

// gVisor's calls every page resident.
bool mincore_tells_the_truth() {
  HEAPLEDGER_LASTING static constinit void* untouched = nullptr;
  if (untouched == nullptr) untouched = pointer_to(map_anonymous(page_size(), PROT_NONE));
  uint8_t resident = 1;
  kernel(SYS_mincore, untouched, page_size(), &resident);
  return (resident & 1) == 0;
}

size_t resident_bytes_by_mincore(Range range) {
  const size_t page = page_size();
  std::array<uint8_t, 2048> resident;
  size_t pages = 0;
  for (uintptr_t start = align_down(range.begin, page); start < range.end;
       start += resident.size() * page) {
    const size_t count = std::min(resident.size(), (range.end - start + page - 1) / page);
    if (kernel(SYS_mincore, start, count * page, resident.data()) != 0) continue;
    for (size_t i = 0; i < count; ++i) pages += resident[i] & 1U;
  }
  return pages * page;
}

}  // namespace heapledger
