#include "interposer/platform/safe_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace heapledger {
namespace {

constinit std::atomic<bool> kernel_refuses_copies = false;

bool all_readable(Range pages) {
  for (uintptr_t page = pages.begin; page < pages.end; page += page_size()) {
    if (!is_readable(page)) return false;
  }
  return true;
}

size_t probe_and_copy(char* to, uintptr_t from, size_t bytes) {
  size_t done = 0;
  while (done < bytes && is_readable(from + done)) {
    const size_t step = std::min(bytes - done, page_size() - (from + done) % page_size());
    std::memcpy(to + done, pointer_to(from + done), step);
    done += step;
  }
  return done;
}

}  // namespace

bool is_readable(uintptr_t address) {
  // The kernel reads the new mask before it rejects the unknown operation. Null means "no mask".
  const uintptr_t word = align_down(address, sizeof(SignalSet));
  return word != 0 && kernel(SYS_rt_sigprocmask, -1, word, nullptr, sizeof(SignalSet)) != -EFAULT;
}

size_t safe_copy(void* to, uintptr_t from, size_t bytes) {
  if (!kernel_refuses_copies.load(std::memory_order_relaxed)) {
    const iovec local = {to, bytes};
    const iovec remote = {pointer_to(from), bytes};
    // By the thread's ID: the process's would fail once the first thread has left.
    const long copied = kernel(SYS_process_vm_readv, thread_id(), &local, 1, &remote, 1, 0);
    if (copied >= 0 || copied == -EFAULT) return static_cast<size_t>(std::max(copied, 0L));
    kernel_refuses_copies = true;
  }
  return probe_and_copy(static_cast<char*>(to), from, bytes);
}

bool safe_copy_is_race_free() {
  const char original = 0;
  char copy = 0;
  safe_load(address_of(&original), copy);
  return !kernel_refuses_copies;
}

bool ReadableRange::extend_to(uintptr_t address) {
  if (address % sizeof(uintptr_t) != 0 || !is_readable(address)) return false;
  const uintptr_t start = align_down(address, page_size());
  const Range page = {start, start + page_size()};
  const Range gap =
      address < known_.begin ? Range{page.end, known_.begin} : Range{known_.end, page.begin};
  constexpr size_t kLongestGap = size_t{256} << 10;
  if (gap.size() <= kLongestGap && all_readable(gap)) {
    known_ = {std::min(known_.begin, page.begin), std::max(known_.end, page.end)};
  } else {
    known_ = page;
  }
  word_starts_ = known_.size() - sizeof(uintptr_t) + 1;
  return true;
}

}  // namespace heapledger
