#include "interposer/scan/signal_stacks.h"

#include "interposer/faults/places.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/process.h"

namespace heapledger::signal_stacks {
namespace {

constinit size_t largest_frame_bytes = 0;

// For a handler that waits for a socket, and the next scan's on top of it.
size_t needed_bytes() {
  constexpr size_t kUsualFrameBytes = 4608;
  constexpr size_t kHandlerBytes = 3072;
  return 2 * (std::max(largest_frame_bytes, kUsualFrameBytes) + kHandlerBytes);
}

}  // namespace

void remember(ThreadFacts& thread, const stack_t& stack) {
  constexpr unsigned long kFrameBytesEntry = 51;  // AT_MINSIGSTKSZ
  const int errno_before = errno;
  largest_frame_bytes = getauxval(kFrameBytesEntry);
  errno = errno_before;
  const uintptr_t start = address_of(stack.ss_sp);
  const bool is_enabled = (stack.ss_flags & SS_DISABLE) == 0;
  thread.programs_signal_stack = is_enabled ? Range{start, start + stack.ss_size} : Range{};
  thread.signal_stack_block = is_enabled ? live_block_holding(start).user : 0;
}

bool is_the_safer_place(const ThreadFacts& thread, uintptr_t waiting_at) {
  const Range stack = thread.programs_signal_stack;
  const size_t needed = needed_bytes();
  const bool own_stack_has_room = thread.stack.contains(waiting_at) &&
                                  thread.stack.contains(waiting_at - needed) &&
                                  !thread.inner_fibers.contains(waiting_at);
  if (own_stack_has_room && !process.has_goroutines) return false;
  return stack.size() >= needed && is_readable(stack.end - 1) && is_readable(stack.end - needed) &&
         (thread.signal_stack_block == 0 ||
          shadow::is_live(shadow::state(thread.signal_stack_block)));
}

}  // namespace heapledger::signal_stacks
