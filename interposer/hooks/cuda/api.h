// The numbers and structures of the CUDA driver's interface that the hooks read. They are the same
// from CUDA 11 to 13, on both architectures; tests/cuda checks them against the toolkit's header.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace heapledger::cuda {

enum class Status : int32_t { kSuccess = 0, kInvalidValue = 1, kOutOfMemory = 2 };

// The driver has shut down, or a kernel's fault has broken the context. Every later call fails too.
constexpr bool is_beyond_use(Status status) {
  for (const int32_t known : {4, 214, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 999}) {
    if (status == Status{known}) return true;
  }
  return false;
}

inline constexpr uintptr_t kLegacyStream = 1;
inline constexpr uintptr_t kPerThreadStream = 2;

struct MemoryLocation {
  static constexpr int32_t kDevice = 1;
  int32_t type;
  int32_t id;
};

// How the properties of both a pool and a physical allocation start.
struct MemoryProperties {
  static constexpr int32_t kManaged = 2;
  int32_t type;
  int32_t handle_types;
  MemoryLocation location;
};

struct FlatArrayShape {
  uint64_t width;
  uint64_t height;
  uint32_t format;
  uint32_t channels;
};

struct ArrayShape {
  static constexpr uint32_t kDepthIsLayers = 0x01 | 0x04;  // Layered, or a cube map.
  static constexpr uint32_t kHasNoMemory = 0x40 | 0x80;    // Sparse, or mapped later.
  uint64_t width;
  uint64_t height;
  uint64_t depth;
  uint32_t format;
  uint32_t channels;
  uint32_t flags;
};

enum class MemoryType : int32_t { kHost = 1, kDevice, kArray, kUnified };

struct FlatCopy {
  struct Side {
    uint64_t x;
    uint64_t y;
    MemoryType type;
    uintptr_t host;
    uintptr_t device;
    uintptr_t array;
    uint64_t pitch;
  } from, to;
  uint64_t width;
  uint64_t height;
};

struct Copy {
  struct Side {
    uint64_t x;
    uint64_t y;
    uint64_t z;
    uint64_t level;
    MemoryType type;
    uintptr_t host;
    uintptr_t device;
    uintptr_t array;
    uintptr_t context;
    uint64_t pitch;
    uint64_t height;
  } from, to;
  uint64_t width;
  uint64_t height;
  uint64_t depth;
};

}  // namespace heapledger::cuda
