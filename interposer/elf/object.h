// The dynamic section of an ELF object in memory. Looking symbols up here, rather than with dlsym,
// takes no lock, allocates nothing, leaves dlerror alone and works before any constructor has run.
#pragma once

#include <elf.h>
#include <link.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger::elf {

class Object {
 public:
  Object() = default;
  Object(uintptr_t bias, const Elf64_Dyn* dynamic);
  explicit Object(const link_map& map) : Object(map.l_addr, map.l_ld) {}

  [[nodiscard]] uintptr_t bias() const { return bias_; }
  [[nodiscard]] std::string_view soname() const { return soname_; }
  [[nodiscard]] std::span<const uintptr_t> constructors() const { return constructors_; }
  [[nodiscard]] bool is_part_of_libc() const {
    return soname_ == "libc.so.6" || soname_ == "libpthread.so.0" || soname_ == "libdl.so.2" ||
           soname_ == "librt.so.1";
  }
  bool operator==(const Object& other) const { return symbols_ == other.symbols_; }

  // The default version of a symbol that this object defines, or null. Without a default, one of
  // the object's oldest version will do, as it does for the loader.
  [[nodiscard]] const Elf64_Sym* definition(std::string_view name) const;
  // Its address as the file gave it, with an indirect function resolved; 0 if there is none.
  [[nodiscard]] uintptr_t address_of_symbol(std::string_view name) const;
  [[nodiscard]] Range extent_of_symbol(std::string_view name) const;

  [[nodiscard]] const Elf64_Sym& symbol_of(const Elf64_Rela& relocation) const {
    return symbols_[ELF64_R_SYM(relocation.r_info)];
  }
  [[nodiscard]] std::string_view name_of(const Elf64_Sym& symbol) const {
    return strings_ + symbol.st_name;
  }

  // The symbols and the tables that linkers put right after them. No code lies there.
  [[nodiscard]] Range tables() const;

  void for_each_relocation(FunctionRef<void(const Elf64_Rela&)> visit) const;

  // Visits the words in which the loader stores the addresses of named symbols.
  void for_each_binding(FunctionRef<void(const char* name, uintptr_t& slot)> visit) const;

 private:
  void for_each_candidate(std::string_view name, FunctionRef<void(uint32_t index)> visit) const;

  uintptr_t bias_ = 0;
  const Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  size_t string_bytes_ = 0;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* sysv_hash_ = nullptr;
  std::array<std::span<const Elf64_Rela>, 2> relocations_;
  size_t relative_count_ = 0;  // So many of the first relocations name no symbol.
  std::span<const uintptr_t> constructors_;
  std::string_view soname_;
};

// Call before changing a symbol's value, so that address_of_symbol still finds the original.
void remember_original(const Elf64_Sym& symbol);
// Their objects may be gone.
void for_each_changed_symbol(FunctionRef<void(uintptr_t symbol, uint64_t original_value)> visit);

// The program headers behind an ELF header in memory; empty if there is none at that address.
std::span<const Elf64_Phdr> segments_at(uintptr_t header_address);

// The body of a loaded object's note with that owner and type; empty if it has none.
std::string_view note_in(std::span<const Elf64_Phdr> segments, uintptr_t bias,
                         std::string_view owner, uint32_t type);

// The addresses that the loadable segments span, before the bias is added.
Range loaded_extent(std::span<const Elf64_Phdr> segments);

// The same without the data. The kernel leaves the gap before the loader's data unmapped, and where
// older linkers have made it 2 MiB, other libraries land in it.
Range extent_through_code(std::span<const Elf64_Phdr> segments);

inline size_t thread_local_bytes(std::span<const Elf64_Phdr> segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_TLS) return segment.p_memsz;
  }
  return 0;
}

inline int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
         ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

}  // namespace heapledger::elf
