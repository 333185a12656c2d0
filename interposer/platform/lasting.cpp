#include "interposer/platform/lasting.h"

#include <elf.h>

#include <cstring>
#include <span>

#include "interposer/platform/arena.h"

// NOLINTBEGIN: the linker's names.
extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;
extern "C" [[gnu::visibility("hidden")]] char __start_heapledger_lasting[];
extern "C" [[gnu::visibility("hidden")]] char __stop_heapledger_lasting[];
// NOLINTEND

namespace heapledger::lasting {
namespace {

HEAPLEDGER_LASTING constinit uintptr_t first_values = 0;

struct Variables {
  Range with_values;
  Range zeroed;
};

Variables find_variables() {
  const uintptr_t bias = address_of(&__ehdr_start);
  Variables found;
  uintptr_t constants_end = 0;
  for (const Elf64_Phdr& segment :
       std::span(pointer_to<Elf64_Phdr>(bias + __ehdr_start.e_phoff), __ehdr_start.e_phnum)) {
    const uintptr_t start = bias + segment.p_vaddr;
    if (segment.p_type == PT_GNU_RELRO) constants_end = start + segment.p_memsz;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
      found = {{start, start + segment.p_filesz},
               {start + segment.p_filesz, start + segment.p_memsz}};
  }
  found.with_values.begin = std::max(found.with_values.begin, constants_end);
  return found;
}

// Pages that have not changed stay shared with the file.
void restore(Range part, uintptr_t values) {
  for (uintptr_t at = part.begin, end = 0; at < part.end; at = end) {
    end = std::min(part.end, align_up(at + 1, page_size()));
    const void* first = pointer_to(values + (at - part.begin));
    if (std::memcmp(pointer_to(at), first, end - at) != 0)
      std::memcpy(pointer_to(at), first, end - at);
  }
}

void zero(Range part) {
  const Range pages =
      part.within({align_up(part.begin, page_size()), align_down(part.end, page_size())});
  // A program that has locked its memory keeps the pages.
  if (kernel(SYS_madvise, pages.begin, pages.size(), MADV_DONTNEED) != 0)
    std::memset(pointer_to(pages.begin), 0, pages.size());
  std::memset(pointer_to(part.begin), 0, pages.begin - part.begin);
  std::memset(pointer_to(pages.end), 0, part.end - pages.end);
}

}  // namespace

bool remember_first_state() {
  if (first_values != 0) return true;
  const Range variables = find_variables().with_values;
  first_values = map_anonymous(variables.size());
  if (first_values != 0) restore({first_values, first_values + variables.size()}, variables.begin);
  return first_values != 0;
}

void return_to_first_state() {
  if (first_values == 0) return;
  arena::unmap_all([] {
    const auto [with_values, zeroed] = find_variables();
    const Range kept = {address_of(__start_heapledger_lasting),
                        address_of(__stop_heapledger_lasting)};
    restore({with_values.begin, kept.begin}, first_values);
    restore({kept.end, with_values.end}, first_values + (kept.end - with_values.begin));
    zero(zeroed);
  });
}

}  // namespace heapledger::lasting
