#include "interposer/hooks/cuda/torch.h"

#include <atomic>
#include <optional>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/site_table.h"
#include "interposer/elf/object.h"
#include "interposer/faults/shortages.h"
#include "interposer/lifecycle/driver_exit.h"
#include "interposer/process/notes.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/table_blocks.h"

namespace heapledger {
namespace cuda::torch {
namespace {

// c10::reportMemoryUsageToProfiler(block, change, allocated, reserved, device), whose totals were
// signed before PyTorch 2.0, and c10::reportOutOfMemoryToProfiler(bytes, allocated, reserved,
// device).
constexpr std::array kUsageReports = {"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                                      "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"};
constexpr std::array kShortageReports = {"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
                                         "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"};

constinit std::atomic<bool> has_cuda_allocators = false;
constinit std::atomic<bool> has_ordered_blocks = false;

// A c10::Device is two bytes: its type, and its index. 0 unless it is a CUDA device.
uint32_t heap_on(uintptr_t device) {
  constexpr uint8_t kCuda = 1;
  const auto index = static_cast<int8_t>(device >> 8);
  return static_cast<uint8_t>(device) == kCuda && index >= 0 ? torch_heap_on(index) : 0;
}

uintptr_t watch_usage(const hooks::Hook& hook, const hooks::Arguments& arguments,
                      const arch::Frame& caller) {
  const uintptr_t block = arguments[0];
  const auto change = static_cast<int64_t>(arguments[1]);
  if (const uint32_t heap = block != 0 && change != 0 ? heap_on(arguments[4]) : 0) {
    driver_exit::prepare();
    record([&](Thread& thread) {
      if (change < 0) {
        if (!table_blocks::freed(thread, heap, block)) heaps::count_older_as_freed(heap, -change);
        return;
      }
      table_blocks::allocated(thread, heap, {block, block + change}, caller,
                              table_blocks::InSampleMode::kExact);
    });
  }
  return hook.call_original(arguments);
}

uintptr_t watch_shortage(const hooks::Hook& hook, const hooks::Arguments& arguments,
                         const arch::Frame& caller) {
  if (const uint32_t heap = heap_on(arguments[3])) {
    record([&](Thread& thread) {
      shortages::add({sites::stack_at(thread, caller), wire::Entry::kPool, thread.origin, heap},
                     arguments[0]);
    });
  }
  return hook.call_original(arguments);
}

bool is_ordered(const driver_blocks::Block& block) {
  return block.kind == driver_blocks::Kind::kMemory && block.context == 0 && block.site != 0;
}

}  // namespace

void add_if_its_own(const driver_blocks::Block& block) {
  if (!has_cuda_allocators || !is_ordered(block)) return;
  // Only the driver's function and the runtime lie between.
  constexpr int kMostFrames = 8;
  int frames = 0;
  bool is_its_own = false;
  const uint32_t stack = sites::get(block.site).stack;
  stack_tree::for_each_frame(stack, [&](const wire::Location& at) {
    is_its_own |= ++frames <= kMostFrames && at.module != 0 &&
                  modules::get(at.module).record.soname.starts_with(driver_blocks::kTorchSoname);
  });
  const uint32_t heap = is_its_own ? torch_heap_on(block.location.device) : 0;
  if (heap == 0) return;
  has_ordered_blocks = true;
  record([&](Thread& thread) {
    table_blocks::freed(thread, heap, block.key);
    const uint32_t site = sites::of_threads_stack(thread, stack, {wire::Entry::kDriver, heap});
    table_blocks::enter(thread, {block.key, block.size, site, static_cast<uint8_t>(heap)});
  });
}

void remove_if_its_own(const driver_blocks::Block& block) {
  if (!has_ordered_blocks || !is_ordered(block) || !block_table::may_hold(block.key)) return;
  const uint32_t heap = torch_heap_on(block.location.device);
  record([&](Thread& thread) { table_blocks::freed(thread, heap, block.key); });
}

}  // namespace cuda::torch

void hooks::hook_torch(Library& library) {
  using namespace cuda::torch;  // NOLINT(google-build-using-namespace)
  if (ReentrancyGuard::refuses_all()) return;
  if (elf::Object(library.map()).soname().starts_with(driver_blocks::kTorchSoname))
    has_cuda_allocators = true;
  bool is_all_seen = true;
  for (const std::string_view name : kUsageReports) {
    is_all_seen &= !library.defines(name) ||
                   (library.hook(name, {watch_usage}) && !library.may_have_been_called());
  }
  for (const std::string_view name : kShortageReports) library.hook(name, {watch_shortage});
  if (!is_all_seen) {
    notes::add(wire::NoteKind::kOther,
               "PyTorch's allocator could not be watched, so tensors on a GPU may be missing from "
               "the torch-cuda heap.");
  }
}

}  // namespace heapledger
