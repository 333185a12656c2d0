#include "interposer/elf/redirect.h"

#include <algorithm>

#include "interposer/elf/link_chain.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger::elf {
namespace {

int protection_of_page(const link_map& map, uintptr_t page) {
  int protection = PROT_NONE;
  for (const Elf64_Phdr& segment : segments_of(map)) {
    const uintptr_t start = map.l_addr + segment.p_vaddr;
    const uintptr_t first_page = align_down(start, page_size());
    const uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO &&
        Range{first_page, align_down(end, page_size())}.contains(page)) {
      return PROT_READ;
    }
    if (segment.p_type == PT_LOAD && Range{first_page, end}.contains(page)) {
      protection = protection_of(segment);
    }
  }
  return protection;
}

// Writes to an object's pages, keeping the last page writable until another is needed.
class Patcher {
 public:
  explicit Patcher(const link_map& map) : map_(map) {}
  ~Patcher() { close_page(); }
  Patcher(const Patcher&) = delete;
  Patcher& operator=(const Patcher&) = delete;

  // False, and nothing is written, if the system forbids it.
  bool open_page_of(uintptr_t address) {
    const uintptr_t page = align_down(address, page_size());
    if (page == open_page_) return true;
    close_page();
    protection_ = protection_of_page(map_, page);
    if (protection_ == PROT_NONE) return false;
    // Where tables share the code's segment, a ban on writable code would keep them closed too.
    const Range tables = Object(map_).tables();
    if (tables.contains(address) && page + page_size() <= tables.end) protection_ &= ~PROT_EXEC;
    if (kernel(SYS_mprotect, page, page_size(), protection_ | PROT_WRITE) != 0) return false;
    open_page_ = page;
    return true;
  }

  bool store(const uintptr_t& word, uintptr_t value) {
    if (!open_page_of(address_of(&word))) return false;
    *pointer_to<volatile uintptr_t>(address_of(&word)) = value;
    return true;
  }

 private:
  void close_page() {
    if (open_page_ != 0) kernel(SYS_mprotect, open_page_, page_size(), protection_);
    open_page_ = 0;
  }

  const link_map& map_;
  uintptr_t open_page_ = 0;
  int protection_ = PROT_NONE;
};

}  // namespace

void replace_code(const link_map& map, uintptr_t address, std::span<const std::byte> code) {
  Patcher patcher(map);
  if (address % page_size() + code.size() > page_size() || !patcher.open_page_of(address)) return;
  std::ranges::copy(code, pointer_to<std::byte>(address));
  __builtin___clear_cache(pointer_to<char>(address), pointer_to<char>(address + code.size()));
}

bool redirect_lookups(const link_map& definer, std::span<const Redirection> redirections) {
  const Object object(definer);
  bool all_written = true;
  Patcher patcher(definer);
  for (const auto& [name, target] : redirections) {
    const Elf64_Sym* symbol = object.definition(name);
    if (symbol != nullptr && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
      remember_original(*symbol);
      all_written &= patcher.store(symbol->st_value, target == 0 ? 0 : target - object.bias());
    }
  }
  return all_written;
}

void restore_lookups(const link_map& definer, Range targets) {
  const Range extent = loaded_extent(segments_of(definer));
  Patcher patcher(definer);
  for_each_changed_symbol([&](uintptr_t address, uint64_t original) {
    if (!extent.contains(address - definer.l_addr) || !is_readable(address)) return;
    const uintptr_t& value = pointer_to<const Elf64_Sym>(address)->st_value;
    if (targets.contains(definer.l_addr + value)) patcher.store(value, original);
  });
}

void redirect_bindings(const link_map& definer, std::span<const Redirection> redirections) {
  const Object original(definer);
  const Range extent = loaded_extent(segments_of(definer));
  for_each_object([&](const link_map& map) {
    Patcher patcher(map);
    Object(map).for_each_binding([&](const char* name, uintptr_t& slot) {
      if (!extent.contains(slot - definer.l_addr)) return;
      const auto found =
          std::ranges::find(redirections, std::string_view(name), &Redirection::name);
      if (found != redirections.end() && slot == original.address_of_symbol(name)) {
        patcher.store(slot, found->target);
      }
    });
  });
}

}  // namespace heapledger::elf
