#include "interposer/platform/safe_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

namespace heapledger {
namespace {

constinit std::atomic<bool> kernel_refuses_copies = false;
constinit std::atomic<int> memory_file = -1;
constinit std::atomic<int> owner_of_memory_file = 0;  // A forked child would read its parent.

// Empty if the kernel will not do it.
std::optional<size_t> copy_by_kernel(void* to, uintptr_t from, size_t bytes) {
  if (memory_file >= 0 && owner_of_memory_file == process_id()) {
    // The file also reads pages that the program has closed.
    if (!is_readable(from)) return 0;
    const long copied = kernel(SYS_pread64, memory_file.load(), to, bytes, from);
    if (copied > 0 || copied == -EIO) return std::max(copied, 0L);
  }
  if (kernel_refuses_copies.load(std::memory_order_relaxed)) return std::nullopt;
  const iovec local = {to, bytes};
  const iovec remote = {pointer_to(from), bytes};
  // By the thread's ID: the process's would fail once the first thread has left.
  const long copied = kernel(SYS_process_vm_readv, thread_id(), &local, 1, &remote, 1, 0);
  if (copied >= 0 || copied == -EFAULT) return std::max(copied, 0L);
  kernel_refuses_copies = true;
  return std::nullopt;
}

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
  const auto copied = copy_by_kernel(to, from, bytes);
  return copied ? *copied : probe_and_copy(static_cast<char*>(to), from, bytes);
}

bool safe_copy_is_race_free() {
  const char original = 1;
  char copy = 0;
  return copy_by_kernel(&copy, address_of(&original), 1) && copy == original;
}

void copy_through(int descriptor) {
  memory_file = descriptor;
  owner_of_memory_file = process_id();
}

bool ReadablePages::cover_all(Range bytes) {
  for (uintptr_t at = bytes.begin; at < bytes.end; at = align_up(at + 1, kSmallestPage)) {
    if (!cover_page(at)) return false;
  }
  return bytes.begin <= bytes.end;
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
