#include "interposer/hooks/cuda/contexts.h"

#include <array>
#include <atomic>

#include "interposer/hooks/cuda/blocks.h"
#include "interposer/hooks/cuda/call.h"
#include "interposer/hooks/cuda/queries.h"

namespace heapledger::cuda {
namespace {

using driver_blocks::Kind;

// By device. The driver may have taken further references itself.
constinit std::array<std::atomic<int32_t>, 256> primary_references{};

std::atomic<int32_t>& references_to_primary(uint32_t device) {
  return primary_references[device % primary_references.size()];
}

// No handle has this value.
uintptr_t primary_of(uint32_t device) { return uintptr_t{1} << 63 | device; }

void end_context(const Call& call, uintptr_t context) {
  record([&](Thread& thread) { driver_blocks::end_context(context, call.stack(thread)); });
}

void watch_context_creation(Call& call) {
  if (call.succeeds()) remember({Kind::kContext, call.target(0)});
}

// Its record stays: a handle that is used again comes from another creation.
void watch_context_destruction(Call& call) {
  if (call.succeeds()) end_context(call, call[0]);
}

// The last detachment destroys it, and it is then no longer current.
void watch_detachment(Call& call) {
  if (call.succeeds() && queries::current_context() != call[0]) end_context(call, call[0]);
}

void watch_primary_retain(Call& call) {
  if (!call.succeeds()) return;
  ++references_to_primary(call.narrow(1));
  record([&](Thread& thread) {
    if (const auto earlier = driver_blocks::find(Kind::kContext, call.target(0)))
      driver_blocks::finish_release(thread.counters, *earlier, 0);
  });
}

void watch_primary_release(Call& call) {
  const uint32_t device = call.narrow(0);
  if (call.succeeds() && --references_to_primary(device) <= 0 &&
      !queries::primary_context_is_active(device)) {
    end_context(call, primary_of(device));
  }
}

void watch_primary_reset(Call& call) {
  if (call.succeeds()) end_context(call, primary_of(call.narrow(0)));
}

constexpr auto kContextRows = std::to_array<Watcher>({
    {"cuCtxCreate_v2", watch_context_creation},
    {"cuCtxCreate_v3", watch_context_creation},
    {"cuCtxCreate_v4", watch_context_creation},
    {"cuCtxDestroy", watch_context_destruction},
    {"cuCtxDestroy_v2", watch_context_destruction},
    {"cuCtxDetach", watch_detachment},
    {"cuDevicePrimaryCtxRetain", watch_primary_retain},
    {"cuDevicePrimaryCtxRelease", watch_primary_release},
    {"cuDevicePrimaryCtxRelease_v2", watch_primary_release},
    {"cuDevicePrimaryCtxReset", watch_primary_reset},
    {"cuDevicePrimaryCtxReset_v2", watch_primary_reset},
});

}  // namespace

constinit const std::span<const Watcher> kContextWatchers = kContextRows;

// A green context's memory is the primary one's.
uintptr_t owning_context(uint32_t current_device) {
  const uintptr_t context = queries::current_context();
  return recall(Kind::kContext, context) ? context : primary_of(current_device);
}

}  // namespace heapledger::cuda
