#include "analysis/profile/heaps.h"

#include <absl/strings/match.h>

#include "analysis/base/text.h"

namespace heapledger::analysis {

Heap Heap::of(const ledger::Process& process, uint32_t number) {
  const ledger::Heap& declared = process.heaps[number];
  Heap heap;
  heap.role = number == kMainNumber       ? Role::kMain
              : number == wire::kMmapHeap ? Role::kMappings
                                          : Role::kFurther;
  heap.name = declared.name;
  heap.device = declared.device;
  heap.within = process.heaps[declared.within].name;
  heap.can_be_scanned = declared.can_be_scanned;
  heap.is_measured = !declared.device_uuid.empty();
  for (; process.heaps[number].within != 0; ++heap.depth) number = process.heaps[number].within;
  heap.outermost = process.heaps[number].name;
  return heap;
}

bool Heap::is_called(std::string_view typed) const {
  return absl::EqualsIgnoreCase(name, {typed.data(), typed.size()});
}

std::string Heap::title() const {
  return cat(name, " heap", device ? cat(" on device ", *device) : "");
}

std::string Heap::label(std::string_view owner) const {
  return is_main() ? std::string(owner) : cat(owner, " (", title(), ")");
}

}  // namespace heapledger::analysis
