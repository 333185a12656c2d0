#include "interposer/elf/private_library.h"

#include <algorithm>
#include <cstring>

#include "collector/wire/option_values.h"
#include "interposer/elf/link_chain.h"
#include "interposer/platform/arena.h"
#include "interposer/platform/file.h"
#include "interposer/platform/text.h"

namespace heapledger::elf {
namespace {

// The table is copied because the first mapping of the file is replaced segment by segment.
struct Headers {
  Elf64_Ehdr file;
  std::array<Elf64_Phdr, 16> table;
};

bool map_segment(const File& file, const Elf64_Phdr& segment, uintptr_t bias) {
  const uintptr_t start = align_down(bias + segment.p_vaddr, page_size());
  const uintptr_t file_end = bias + segment.p_vaddr + segment.p_filesz;
  const uintptr_t mapped_end = align_up(file_end, page_size());
  const uintptr_t end = align_up(bias + segment.p_vaddr + segment.p_memsz, page_size());
  if (kernel(SYS_mmap, start, mapped_end - start, protection_of(segment), MAP_PRIVATE | MAP_FIXED,
             file.descriptor(), align_down(segment.p_offset, page_size())) < 0) {
    return false;
  }
  if (segment.p_memsz == segment.p_filesz) return true;
  if ((segment.p_flags & PF_W) == 0) return false;
  std::memset(pointer_to(file_end), 0, mapped_end - file_end);
  return kernel(SYS_mprotect, mapped_end, end - mapped_end, protection_of(segment)) == 0;
}

// The loader has the stack protector's canary on aarch64, and an old libc has libpthread.
uintptr_t address_beside_libc(std::string_view name) {
  const link_map* definer = next_definer(name);
  if (definer == nullptr) return 0;
  const Object object(*definer);
  const bool is_loader = object.soname().starts_with("ld-linux");
  return is_loader || object.is_part_of_libc() ? object.address_of_symbol(name) : 0;
}

// False if the library needs something that only the real loader can do.
bool relocate(const Object& object, std::span<const Import> imports, uintptr_t thread_offset) {
  const Object system_library(*libc());
  const auto resolve = [&](const Elf64_Sym& symbol) -> uintptr_t {
    if (symbol.st_shndx != SHN_UNDEF) return object.bias() + symbol.st_value;
    const auto given = std::ranges::find(imports, object.name_of(symbol), &Import::name);
    if (given != imports.end()) return given->address;
    const uintptr_t in_libc = system_library.address_of_symbol(object.name_of(symbol));
    return in_libc != 0 ? in_libc : address_beside_libc(object.name_of(symbol));
  };
  bool understood = true;
  object.for_each_relocation([&](const Elf64_Rela& relocation) {
    uintptr_t& word = *pointer_to<uintptr_t>(object.bias() + relocation.r_offset);
    const auto addend = static_cast<uintptr_t>(relocation.r_addend);
    switch (ELF64_R_TYPE(relocation.r_info)) {
      case arch::kRelocationRelative:
        word = object.bias() + addend;
        break;
      case arch::kRelocationAbsolute:
      case arch::kRelocationData:
      case arch::kRelocationCall:
        word = resolve(object.symbol_of(relocation)) + addend;
        break;
      case arch::kRelocationTlsOffset:
        word = thread_offset + object.symbol_of(relocation).st_value + addend;
        break;
      case arch::kRelocationTlsDescriptor:
        word = reinterpret_cast<uintptr_t>(arch::heapledger_static_tls_offset);
        (&word)[1] = thread_offset + object.symbol_of(relocation).st_value + addend;
        break;
      case arch::kRelocationTlsModule:
        understood &= std::ranges::count(imports, "__tls_get_addr", &Import::name) != 0;
        break;
      default:
        understood = false;
    }
  });
  return understood;
}

// An even entry is a word's address, and an odd one a bitmap of the 63 words after the last.
void apply_packed_relocations(uintptr_t bias, const Elf64_Dyn* dynamic) {
  constexpr Elf64_Sxword kTableBytes = 35;  // DT_RELRSZ
  constexpr Elf64_Sxword kTable = 36;       // DT_RELR
  const uintptr_t* table = nullptr;
  size_t count = 0;
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    if (dynamic->d_tag == kTable) table = pointer_to<uintptr_t>(bias + dynamic->d_un.d_ptr);
    if (dynamic->d_tag == kTableBytes) count = dynamic->d_un.d_val / sizeof *table;
  }
  uintptr_t next = 0;
  for (const uintptr_t entry : std::span(table, count)) {
    const bool is_bitmap = (entry & 1) != 0;
    if (!is_bitmap) next = bias + entry;
    for (unsigned bit = 1; bit < (is_bitmap ? 64U : 2U); ++bit, next += sizeof next) {
      if (!is_bitmap || (entry >> bit & 1) != 0) *pointer_to<uintptr_t>(next) += bias;
    }
  }
}

std::optional<PrivateLibrary> load(const File& file, std::span<const Import> imports,
                                   std::span<std::byte> thread_storage) {
  Headers headers{};
  if (kernel(SYS_pread64, file.descriptor(), &headers, sizeof headers, 0) != sizeof headers ||
      std::memcmp(headers.file.e_ident, ELFMAG, SELFMAG) != 0 || headers.file.e_type != ET_DYN ||
      headers.file.e_machine != arch::kElfMachine || headers.file.e_phoff != sizeof headers.file ||
      headers.file.e_phnum > headers.table.size()) {
    return std::nullopt;
  }
  const std::span segments(headers.table.data(), headers.file.e_phnum);
  const size_t bytes = loaded_extent(segments).end;
  const uintptr_t bias = map_anonymous(bytes, PROT_NONE);
  if (bias == 0) return std::nullopt;

  PrivateLibrary library;
  library.extent = {bias, bias + bytes};
  const Elf64_Dyn* dynamic = nullptr;
  bool usable = true;
  for (const Elf64_Phdr& segment : segments) {
    // One that was linked for smaller pages than ours would have its segments overlap.
    if (segment.p_type == PT_LOAD) {
      usable = usable && segment.p_align >= page_size() && map_segment(file, segment, bias);
    }
    if (segment.p_type == PT_DYNAMIC) dynamic = pointer_to<Elf64_Dyn>(bias + segment.p_vaddr);
    if (segment.p_type == PT_TLS) {
      library.thread_image = {pointer_to<std::byte>(bias + segment.p_vaddr), segment.p_filesz};
      usable &= segment.p_memsz <= thread_storage.size();
    }
  }
  if (usable && dynamic != nullptr) {
    apply_packed_relocations(bias, dynamic);
    library.object = Object(bias, dynamic);
    const uintptr_t thread_offset = address_of(thread_storage.data()) - arch::thread_pointer();
    if (relocate(library.object, imports, thread_offset)) {
      arena::unmap_with_all(library.extent);
      return library;
    }
  }
  kernel(SYS_munmap, bias, bytes);
  return std::nullopt;
}

}  // namespace

std::optional<PrivateLibrary> load_private_library(std::string_view file_names,
                                                   std::span<const Import> imports,
                                                   std::span<std::byte> thread_storage) {
  if (libc() == nullptr) return std::nullopt;
  const auto load_from = [&](std::string_view folder, std::string_view subfolder) {
    std::optional<PrivateLibrary> library;
    for (std::string_view names = file_names; !library && !names.empty();) {
      Text<512> path;
      path << folder << subfolder << wire::take_until(names, ':');
      if (const File file(path.c_str()); file) library = load(file, imports, thread_storage);
    }
    return library;
  };
  const std::string_view own_path = interposer().l_name;
  // Only within an installation: beside a lone copy, say in /tmp, anyone may have put a folder.
  auto found = own_path.ends_with("/lib/libheapledger.so")
                   ? load_from(own_path.substr(0, own_path.rfind('/')), "/heapledger/")
                   : std::nullopt;
  for (std::string_view folders = HEAPLEDGER_LIBRARY_FOLDERS; !found && !folders.empty();) {
    found = load_from(wire::take_until(folders, ':'), "/");
  }
  return found;
}

}  // namespace heapledger::elf
