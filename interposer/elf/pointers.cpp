#include "interposer/elf/pointers.h"

#include <algorithm>
#include <atomic>

#include "interposer/elf/link_chain.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger::elf {
namespace {

// Beyond this, variables without a first value are arrays that the program may never have touched.
constexpr size_t kMostZeroedBytes = size_t{8} << 20;

// The kernel adds nothing to the word, atomically.
bool is_writable(uintptr_t address) {
  const uint32_t nobody_waits = 0;
  return kernel(SYS_futex, &nobody_waits, FUTEX_WAKE_OP | FUTEX_PRIVATE_FLAG, 0, 0, address,
                FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, -1)) != -EFAULT;
}

// `words` lie in one page.
void replace_in(Range words, FunctionRef<uintptr_t(uintptr_t)> replacement_for) {
  const uintptr_t page = align_down(words.begin, page_size());
  bool may_write = false;
  bool was_opened = false;
  for (uintptr_t at = words.begin; at + sizeof at <= words.end; at += sizeof at) {
    const std::atomic_ref slot(*pointer_to<uintptr_t>(at));
    uintptr_t word = slot.load(std::memory_order_relaxed);
    const uintptr_t replacement = word != 0 ? replacement_for(word) : 0;
    if (replacement == 0) continue;
    if (!may_write && !is_writable(at)) {
      was_opened = kernel(SYS_mprotect, page, page_size(), PROT_READ | PROT_WRITE) == 0;
      if (!was_opened) return;
    }
    may_write = true;
    slot.compare_exchange_strong(word, replacement);
  }
  if (was_opened) kernel(SYS_mprotect, page, page_size(), PROT_READ);
}

// What the loader closes when it is done, if that is still open.
Range open_constants_of(const link_map& map) {
  for (const Elf64_Phdr& segment : segments_of(map)) {
    const uintptr_t start = map.l_addr + segment.p_vaddr;
    const Range pages = {align_down(start, page_size()),
                         align_down(start + segment.p_memsz, page_size())};
    if (segment.p_type == PT_GNU_RELRO && pages.size() != 0 && is_writable(pages.begin))
      return pages;
  }
  return {};
}

}  // namespace

bool is_relocated(const link_map& map) { return open_constants_of(map).size() == 0; }

bool replace_pointers(const link_map& map, Loader loader,
                      FunctionRef<uintptr_t(uintptr_t)> replacement_for) {
  const Range left_out = loader == Loader::kIsIdle ? Range{} : open_constants_of(map);
  for (const Elf64_Phdr& segment : segments_of(map)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const uintptr_t start = map.l_addr + segment.p_vaddr;
    const uintptr_t end = start + std::min(segment.p_memsz, segment.p_filesz + kMostZeroedBytes);
    for (uintptr_t at = align_up(start, sizeof at), next = 0; at < end; at = next) {
      next = std::min(end, align_up(at + 1, page_size()));
      if (!left_out.contains(at) && is_readable(at)) replace_in({at, next}, replacement_for);
    }
  }
  return left_out.size() == 0;
}

}  // namespace heapledger::elf
