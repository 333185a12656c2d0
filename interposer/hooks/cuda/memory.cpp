// The driver's functions that make and free memory and handles, each with its rule of lifetime.
#include <array>

#include "interposer/hooks/cuda/array_bytes.h"
#include "interposer/hooks/cuda/blocks.h"
#include "interposer/hooks/cuda/contexts.h"
#include "interposer/hooks/cuda/queries.h"

namespace heapledger::cuda {
namespace {

using driver_blocks::Kind;
using driver_blocks::Location;
using Memory = Location::Memory;

DriverBlock in_current_context(Kind kind, uint64_t size, Memory memory = Memory::kDevice) {
  const uint32_t device = queries::current_device();
  return {kind, 0, size, {memory, device}, owning_context(device)};
}

Location location_of(int32_t type, MemoryLocation place) {
  const bool is_on_device = place.type == MemoryLocation::kDevice;
  return {type == MemoryProperties::kManaged ? Memory::kManaged
          : is_on_device                     ? Memory::kDevice
                                             : Memory::kPinned,
          is_on_device ? static_cast<uint32_t>(place.id) : queries::current_device()};
}

Location location_of(const MemoryProperties& properties) {
  return location_of(properties.type, properties.location);
}

std::optional<Location> known_location(Kind kind, uintptr_t handle) {
  const std::optional<DriverBlock> known = recall(kind, handle);
  return known ? std::optional(known->location) : std::nullopt;
}

template <Kind kKind, Memory kMemory>
void watch_sized(Call& call) {
  tls.maps_for_driver_block = kKind == Kind::kMemory && kMemory != Memory::kDevice;
  watch_allocation(call, [&](bool) { return in_current_context(kKind, call[1], kMemory); });
  tls.maps_for_driver_block = false;
}

void watch_pitched(Call& call) {
  watch_allocation(call, [&](bool has_succeeded) {
    return in_current_context(Kind::kMemory, (has_succeeded ? call.target(1) : call[2]) * call[3]);
  });
}

// No context owns these. While its stream is captured, the call only adds a node to a graph.
template <bool kNamesPool, uintptr_t kDefaultStream>
void watch_ordered(Call& call) {
  watch_allocation(call, [&](bool) -> std::optional<DriverBlock> {
    const uintptr_t stream = call[kNamesPool ? 3 : 2];
    if (queries::is_capturing(stream != 0 ? stream : kDefaultStream)) {
      note_graph_memory();
      return std::nullopt;
    }
    std::optional<Location> location =
        kNamesPool ? known_location(Kind::kPool, call[2]) : std::nullopt;
    if (!location) location = known_location(Kind::kStream, stream);
    if (!location) location = {Memory::kDevice, queries::current_device()};
    return DriverBlock{Kind::kMemory, 0, call[1], *location};
  });
}

void watch_graph_node(Call& call) {
  note_graph_memory();
  call.run();
}

void watch_pool_creation(Call& call) {
  if (call.succeeds())
    remember({Kind::kPool, call.target(0), 0, location_of(call.target<MemoryProperties>(1))});
}

void watch_pool_of_device(Call& call) {
  if (call.succeeds())
    remember({Kind::kPool, call.target(0), 0, {Memory::kDevice, call.narrow(1)}});
}

void watch_pool_of_location(Call& call) {
  if (!call.succeeds()) return;
  const auto type = static_cast<int32_t>(call.narrow(2));
  remember({Kind::kPool, call.target(0), 0, location_of(type, call.target<MemoryLocation>(1))});
}

void watch_flat_array(Call& call) {
  watch_allocation(call, [&](bool) {
    const FlatArrayShape& flat = call.target<FlatArrayShape>(1);
    return in_current_context(
        Kind::kArray,
        bytes_of_array({flat.width, flat.height, 0, flat.format, flat.channels, 0}, 1));
  });
}

template <bool kHasLevels>
void watch_array(Call& call) {
  watch_allocation(call, [&](bool) {
    return in_current_context(
        Kind::kArray, bytes_of_array(call.target<ArrayShape>(1), kHasLevels ? call.narrow(2) : 1));
  });
}

// No context owns this either.
void watch_physical(Call& call) {
  watch_allocation(call, [&](bool) {
    return DriverBlock{Kind::kPhysical, 0, call[1],
                       call[2] != 0 ? location_of(call.target<MemoryProperties>(2)) : Location{}};
  });
}

void watch_retained_handle(Call& call) {
  if (call.succeeds()) record([&](Thread& /*thread*/) { driver_blocks::retain(call.target(0)); });
}

void watch_reservation(Call& call) {
  if (call.succeeds()) remember({Kind::kReservation, call.target(0), call[1]});
}

void watch_mapping(Call& call) {
  if (!call.succeeds()) return;
  record([&](Thread& /*thread*/) {
    if (!driver_blocks::map({call[0], call[0] + call[1]}, call[3])) note_missed_call();
  });
}

void watch_unmapping(Call& call) {
  const Status status = call.run();
  if (status != Status::kSuccess && !is_beyond_use(status)) return;
  record([&](Thread& thread) {
    driver_blocks::unmap(thread.counters, {call[0], call[0] + call[1]});
  });
}

template <Kind kKind>
void watch_handle(Call& call) {
  watch_allocation(call, [](bool) { return in_current_context(kKind, 0); });
}

template <Kind kKind, Takes kTakes = Takes::kAll>
void watch_free(Call& call) {
  watch_release(call, kKind, kTakes);
}

constexpr auto kMemoryRows = std::to_array<Watcher>({
    {"cuMemAlloc_v2", watch_sized<Kind::kMemory, Memory::kDevice>},
    {"cuMemAllocPitch_v2", watch_pitched},
    {"cuMemAllocManaged", watch_sized<Kind::kMemory, Memory::kManaged>},
    {"cuMemFree_v2", watch_free<Kind::kMemory, Takes::kUnpinned>},

    {"cuMemAllocHost_v2", watch_sized<Kind::kMemory, Memory::kPinned>},
    {"cuMemHostAlloc", watch_sized<Kind::kMemory, Memory::kPinned>},
    {"cuMemFreeHost", watch_free<Kind::kMemory, Takes::kPinned>},
    {"cuMemHostRegister", watch_sized<Kind::kRegistered, Memory::kPinned>},
    {"cuMemHostRegister_v2", watch_sized<Kind::kRegistered, Memory::kPinned>},
    {"cuMemHostUnregister", watch_free<Kind::kRegistered>},

    {"cuMemAllocAsync", watch_ordered<false, kLegacyStream>},
    {"cuMemAllocAsync_ptsz", watch_ordered<false, kPerThreadStream>},
    {"cuMemAllocFromPoolAsync", watch_ordered<true, kLegacyStream>},
    {"cuMemAllocFromPoolAsync_ptsz", watch_ordered<true, kPerThreadStream>},
    {"cuMemFreeAsync", watch_free<Kind::kMemory, Takes::kUnpinned>},
    {"cuMemPoolCreate", watch_pool_creation},
    {"cuDeviceGetDefaultMemPool", watch_pool_of_device},
    {"cuDeviceGetMemPool", watch_pool_of_device},
    {"cuMemGetDefaultMemPool", watch_pool_of_location},
    {"cuMemGetMemPool", watch_pool_of_location},
    {"cuMemPoolDestroy", watch_free<Kind::kPool>},
    {"cuGraphAddMemAllocNode", watch_graph_node},
    {"cuGraphAddNode", watch_graph_node},
    {"cuGraphAddNode_v2", watch_graph_node},

    {"cuArrayCreate_v2", watch_flat_array},
    {"cuArray3DCreate_v2", watch_array<false>},
    {"cuMipmappedArrayCreate", watch_array<true>},
    {"cuArrayDestroy", watch_free<Kind::kArray>},
    {"cuMipmappedArrayDestroy", watch_free<Kind::kArray>},

    {"cuMemCreate", watch_physical},
    {"cuMemRetainAllocationHandle", watch_retained_handle},
    {"cuMemRelease", watch_free<Kind::kPhysical>},
    {"cuMemAddressReserve", watch_reservation},
    {"cuMemAddressFree", watch_free<Kind::kReservation>},
    {"cuMemMap", watch_mapping},
    {"cuMemUnmap", watch_unmapping},

    {"cuStreamCreate", watch_handle<Kind::kStream>},
    {"cuStreamCreateWithPriority", watch_handle<Kind::kStream>},
    {"cuStreamDestroy", watch_free<Kind::kStream>},
    {"cuStreamDestroy_v2", watch_free<Kind::kStream>},
    {"cuEventCreate", watch_handle<Kind::kEvent>},
    {"cuEventDestroy", watch_free<Kind::kEvent>},
    {"cuEventDestroy_v2", watch_free<Kind::kEvent>},
});

}  // namespace

constinit const std::span<const Watcher> kMemoryWatchers = kMemoryRows;

}  // namespace heapledger::cuda
