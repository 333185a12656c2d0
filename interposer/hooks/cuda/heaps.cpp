#include "interposer/hooks/cuda/heaps.h"

#include <array>
#include <atomic>

#include "interposer/accounts/heaps.h"
#include "interposer/hooks/cuda/queries.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/process/attachment.h"
#include "interposer/process/notes.h"
#include "interposer/threads/sites.h"

namespace heapledger::cuda {
namespace {

// As Location::Memory has them, and then the others.
constexpr auto kHeapNames = std::to_array<std::string_view>(
    {wire::kCudaHeap, wire::kPinnedHeap, wire::kManagedHeap, wire::kTorchHeap, "cuda-handles"});
constexpr size_t kTorchIndex = 3;
constexpr size_t kHandlesIndex = 4;

constinit std::array<std::array<std::atomic<uint8_t>, kHeapNames.size()>, heaps::kMost> numbers{};
constinit std::atomic<bool> any_call_was_missed = false;

uint32_t known_heap(size_t index, uint32_t device) {
  return device < numbers.size() ? numbers[device][index].load() : 0;
}

uint32_t declare_heap(size_t index, uint32_t device, uint32_t within = 0) {
  const ReentrancyGuard entered;
  if (!entered) return 0;
  const uint32_t number =
      device >= numbers.size()
          ? 0
          : heaps::declare({.name = kHeapNames[index],
                            .is_on_device = index != kHandlesIndex,
                            .device = device,
                            .within = within,
                            .can_be_scanned = true,
                            .coverage = any_call_was_missed ? wire::Coverage::kPartial
                                                            : wire::Coverage::kComplete});
  if (number != 0) heaps::count_older_as_freed(number, 0);
  if (number != 0) return numbers[device][index] = static_cast<uint8_t>(number);
  notes::add(wire::NoteKind::kBlindSpot,
             "Some CUDA memory was not recorded, because a process has at most 63 heaps.");
  return 0;
}

// Its one site is the driver's, and the collector fills it in.
void declare_rest_of(uint32_t device) {
  std::array<char, 16> uuid{};
  if (!queries::uuid_of(device, uuid)) return;
  const ReentrancyGuard entered;
  const uint32_t heap = entered ? heaps::declare({.name = "cuda-rest",
                                                  .is_on_device = true,
                                                  .device = device,
                                                  .coverage = wire::Coverage::kPartial,
                                                  .device_uuid = {uuid.data(), uuid.size()}})
                                : 0;
  if (heap != 0) sites::of_call({queries::start_up_code() + 2}, {wire::Entry::kDriver, heap});
}

}  // namespace

uint32_t heap_at(driver_blocks::Location location) {
  const auto index = static_cast<size_t>(location.memory);
  if (const uint32_t known = known_heap(index, location.device)) return known;
  const uint32_t heap = declare_heap(index, location.device);
  if (heap != 0 && location.memory == driver_blocks::Location::Memory::kDevice)
    declare_rest_of(location.device);
  return heap;
}

uint32_t torch_heap_on(uint32_t device) {
  const uint32_t known = known_heap(kTorchIndex, device);
  return known != 0 ? known : declare_heap(kTorchIndex, device, heap_at({.device = device}));
}

uint32_t heap_of_handles() {
  const uint32_t known = known_heap(kHandlesIndex, 0);
  return known != 0 ? known : declare_heap(kHandlesIndex, 0);
}

void note_missed_call() {
  if (any_call_was_missed.exchange(true)) return;
  for (const auto& of_device : numbers) {
    for (const uint8_t heap : of_device) {
      if (heap != 0) heaps::lower_coverage(heap, wire::Coverage::kPartial);
    }
  }
}

bool has_missed_calls() { return any_call_was_missed || attachment::is_late(); }

}  // namespace heapledger::cuda
