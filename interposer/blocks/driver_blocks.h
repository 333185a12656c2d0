// What the program has from the CUDA driver: memory, and the handles that lead to it. A call that
// frees one names no device, and a copy may start in the middle of one, so these are kept apart
// from blocks/block_table.h, in order.
//
// No signal handler may come back in, as under a ReentrancyGuard.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "interposer/accounts/counters.h"
#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger::driver_blocks {

// How the sonames of the driver and of PyTorch's allocators start.
inline constexpr std::string_view kDriverSoname = "libcuda.so";
inline constexpr std::string_view kTorchSoname = "libc10_cuda";

// Each has keys of its own.
enum class Kind : uint8_t {
  kMemory,      // The key of this and the next three is an address, and of the others a handle.
  kRegistered,  // The program's own memory, which the driver has locked.
  kReservation,
  kMapping,   // Of a kPhysical, within a kReservation.
  kPhysical,  // It lives until it is both released and unmapped.
  kArray,
  kStream,
  kEvent,
  kPool,
  kContext,  // One that is not a device's primary context.
  kCount,
};

// Whether the program may use the bytes from the key on, and frees them by that address.
constexpr bool has_usable_bytes(Kind kind) {
  return kind == Kind::kMemory || kind == Kind::kRegistered;
}

struct Location {
  enum class Memory : uint8_t { kDevice, kPinned, kManaged };
  Memory memory = Memory::kDevice;
  uint32_t device = 0;
};

struct Block {
  Kind kind = Kind::kMemory;
  uintptr_t key = 0;
  uint64_t size = 0;
  Location location{};
  uintptr_t context = 0;  // Whose end frees it; 0 if none does.
  uint32_t site = 0;      // 0 if it is not counted.
  uint32_t heap = 0;

  // The table sets the rest.
  uint64_t serial = 0;       // Tells it from a later one with that key. A mapping has its memory's.
  uintptr_t physical = 0;    // Of a mapping.
  uint32_t references = 0;   // Releases and unmappings that it takes to free it.
  uint32_t freed_stack = 0;  // Of the call that freed it, or that ended its context.
  bool is_leaving = false;   // A call is freeing it, so its addresses may be another's already.
  bool is_orphan = false;    // Its context has ended.

  [[nodiscard]] Range bytes() const { return {key, key + size}; }
};

// Cheap, and at any time.
bool has_ever_had_any();

// One with the same key counts as freed. False if it could not be entered.
bool add(SiteCounters& counters, const Block& block);

std::optional<Block> find(Kind kind, uintptr_t key);
// The kMemory or kReservation that `address` lies in, unless it is leaving or an orphan.
std::optional<Block> holding(uintptr_t address);
// The latest with that key, among the last thousand or so of kMemory and kRegistered.
std::optional<Block> last_freed(Kind kind, uintptr_t key);

// Before and after the driver's call. Another thread may get the same key in between.
std::optional<Block> start_release(Kind kind, uintptr_t key);
void finish_release(SiteCounters& counters, const Block& block, uint32_t stack);
void cancel_release(const Block& block);

// These ignore a handle that they do not know, such as another process's.
void retain(uintptr_t physical);
bool map(Range addresses, uintptr_t physical);
void unmap(SiteCounters& counters, Range addresses);

// Its blocks become orphans, which stay counted until they are dropped
// (lifecycle/ended_contexts.h).
void end_context(uintptr_t context, uint32_t stack);
// When the last of them was made, on clock_us(); 0 if there is none. Cheap, and at any time.
uint64_t orphans_since_us();
void drop_orphans(SiteCounters& counters);

// In order of kind and key. False if the table cannot be read now.
bool for_each(FunctionRef<void(const Block&)> visit);

// In a forked child, which cannot use its parent's.
void forget_all();
bool has_forgotten_any();

}  // namespace heapledger::driver_blocks
