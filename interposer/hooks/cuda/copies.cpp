// Copies are checked before the driver makes them, since the program may not survive one.
#include <array>

#include "interposer/faults/driver_misuse.h"
#include "interposer/hooks/cuda/call.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger::cuda {
namespace {

using wire::Noticed;

void check_side(const Call& call, Noticed side, MemoryType type, uintptr_t start, uint64_t bytes) {
  if (type == MemoryType::kArray || bytes == 0) return;
  const ReentrancyGuard entered;
  if (!entered || has_missed_calls()) return;
  driver_misuse::check_copy({start, start + std::min(bytes, ~start)}, side,
                            type != MemoryType::kDevice,
                            [&] { return call.stack(entered.thread()); });
}

// The numbers are those of the arguments.
template <MemoryType kToType, size_t kTo, MemoryType kFromType, size_t kFrom, size_t kBytes>
void watch_line(Call& call) {
  check_side(call, Noticed::kAtCopyTo, kToType, call[kTo], call[kBytes]);
  check_side(call, Noticed::kAtCopyFrom, kFromType, call[kFrom], call[kBytes]);
  call.run();
}

void check_box(const Call& call, const Copy& copy) {
  if (copy.width == 0 || copy.height == 0 || copy.depth == 0) return;
  for (const Copy::Side* side : {&copy.to, &copy.from}) {
    const uintptr_t base = side->type == MemoryType::kHost ? side->host : side->device;
    const auto rows = [&](uint64_t z, uint64_t y) { return (z * side->height + y) * side->pitch; };
    check_side(call, side == &copy.to ? Noticed::kAtCopyTo : Noticed::kAtCopyFrom, side->type,
               base + rows(side->z, side->y) + side->x,
               rows(copy.depth - 1, copy.height - 1) + copy.width);
  }
}

// The driver may refuse a description without reading it.
void watch_box(Call& call) {
  if (Copy copy{}; safe_load(call[0], copy)) check_box(call, copy);
  call.run();
}

void watch_rectangle(Call& call) {
  const auto deepened = [](const FlatCopy::Side& side) {
    return Copy::Side{side.x, side.y, 0, 0, side.type, side.host, side.device, 0, 0, side.pitch, 0};
  };
  if (FlatCopy copy{}; safe_load(call[0], copy))
    check_box(call, {deepened(copy.from), deepened(copy.to), copy.width, copy.height, 1});
  call.run();
}

constexpr auto kCopyRows = [] {
  using enum MemoryType;
  return std::to_array<Watcher>({
      {"cuMemcpy", watch_line<kUnified, 0, kUnified, 1, 2>},
      {"cuMemcpyAsync", watch_line<kUnified, 0, kUnified, 1, 2>},
      {"cuMemcpyHtoD_v2", watch_line<kDevice, 0, kHost, 1, 2>},
      {"cuMemcpyHtoDAsync_v2", watch_line<kDevice, 0, kHost, 1, 2>},
      {"cuMemcpyDtoH_v2", watch_line<kHost, 0, kDevice, 1, 2>},
      {"cuMemcpyDtoHAsync_v2", watch_line<kHost, 0, kDevice, 1, 2>},
      {"cuMemcpyDtoD_v2", watch_line<kDevice, 0, kDevice, 1, 2>},
      {"cuMemcpyDtoDAsync_v2", watch_line<kDevice, 0, kDevice, 1, 2>},
      {"cuMemcpyPeer", watch_line<kDevice, 0, kDevice, 2, 4>},
      {"cuMemcpyPeerAsync", watch_line<kDevice, 0, kDevice, 2, 4>},
      {"cuMemcpyHtoA_v2", watch_line<kArray, 0, kHost, 2, 3>},
      {"cuMemcpyHtoAAsync_v2", watch_line<kArray, 0, kHost, 2, 3>},
      {"cuMemcpyAtoH_v2", watch_line<kHost, 0, kArray, 1, 3>},
      {"cuMemcpyAtoHAsync_v2", watch_line<kHost, 0, kArray, 1, 3>},
      {"cuMemcpyDtoA_v2", watch_line<kArray, 0, kDevice, 2, 3>},
      {"cuMemcpyAtoD_v2", watch_line<kDevice, 0, kArray, 1, 3>},
      {"cuMemcpy2D_v2", watch_rectangle},
      {"cuMemcpy2DUnaligned_v2", watch_rectangle},
      {"cuMemcpy2DAsync_v2", watch_rectangle},
      {"cuMemcpy3D_v2", watch_box},
      {"cuMemcpy3DAsync_v2", watch_box},
      {"cuMemcpy3DPeer", watch_box},
      {"cuMemcpy3DPeerAsync", watch_box},
  });
}();

}  // namespace

constinit const std::span<const Watcher> kCopyWatchers = kCopyRows;

}  // namespace heapledger::cuda
