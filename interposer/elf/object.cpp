#include "interposer/elf/object.h"

#include <algorithm>
#include <cstring>

#include "interposer/platform/safe_memory.h"
#include "interposer/platform/word_map.h"

namespace heapledger::elf {
namespace {

constinit WordMap original_values;

}  // namespace

void remember_original(const Elf64_Sym& symbol) {
  if (original_values.find(address_of(&symbol)) == 0) {
    original_values.set(address_of(&symbol), symbol.st_value);
  }
}

void for_each_changed_symbol(FunctionRef<void(uintptr_t, uint64_t)> visit) {
  original_values.for_each(visit);
}

Object::Object(uintptr_t bias, const Elf64_Dyn* dynamic) : bias_(bias) {
  std::array<uintptr_t, DT_NUM> value{};
  // The loader adds the bias to some entries, and to none if the section is read-only.
  const auto address = [&](uintptr_t entry) {
    return entry != 0 && entry < bias ? entry + bias : entry;
  };
  for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
    const uintptr_t entry = dynamic->d_un.d_val;
    if (dynamic->d_tag < DT_NUM) value[static_cast<size_t>(dynamic->d_tag)] = entry;
    if (dynamic->d_tag == DT_GNU_HASH) gnu_hash_ = pointer_to<uint32_t>(address(entry));
    if (dynamic->d_tag == DT_VERSYM) versions_ = pointer_to<uint16_t>(address(entry));
    if (dynamic->d_tag == DT_RELACOUNT) relative_count_ = entry;
  }
  symbols_ = pointer_to<Elf64_Sym>(address(value[DT_SYMTAB]));
  strings_ = pointer_to<char>(address(value[DT_STRTAB]));
  string_bytes_ = value[DT_STRSZ];
  sysv_hash_ = pointer_to<uint32_t>(address(value[DT_HASH]));
  relocations_[0] = {pointer_to<Elf64_Rela>(address(value[DT_RELA])),
                     value[DT_RELASZ] / sizeof(Elf64_Rela)};
  relocations_[1] = {pointer_to<Elf64_Rela>(address(value[DT_JMPREL])),
                     value[DT_PLTRELSZ] / sizeof(Elf64_Rela)};
  constructors_ = {pointer_to<uintptr_t>(address(value[DT_INIT_ARRAY])),
                   value[DT_INIT_ARRAYSZ] / sizeof(uintptr_t)};
  if (value[DT_SONAME] != 0 && strings_ != nullptr) soname_ = strings_ + value[DT_SONAME];
}

void Object::for_each_candidate(std::string_view name, FunctionRef<void(uint32_t)> visit) const {
  if (gnu_hash_ != nullptr && gnu_hash_[0] != 0) {
    uint32_t hash = 5381;
    for (const char letter : name) hash = hash * 33 + static_cast<uint8_t>(letter);
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t first_hashed = gnu_hash_[1];
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    const uint32_t* hashes = buckets + bucket_count;
    for (uint32_t index = buckets[hash % bucket_count]; index != 0; ++index) {
      const uint32_t stored = hashes[index - first_hashed];
      if ((stored | 1) == (hash | 1)) visit(index);
      if ((stored & 1) != 0) break;
    }
  } else if (sysv_hash_ != nullptr && sysv_hash_[0] != 0) {
    uint32_t hash = 0;
    for (const char letter : name) {
      hash = (hash << 4) + static_cast<uint8_t>(letter);
      hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    const uint32_t* buckets = sysv_hash_ + 2;
    const uint32_t* chain = buckets + sysv_hash_[0];
    for (uint32_t index = buckets[hash % sysv_hash_[0]]; index != 0; index = chain[index]) {
      visit(index);
    }
  }
}

const Elf64_Sym* Object::definition(std::string_view name) const {
  constexpr uint16_t kNotDefault = 0x8000;
  constexpr uint16_t kOldestVersion = 2;
  const Elf64_Sym* found = nullptr;
  for_each_candidate(name, [&](uint32_t index) {
    const Elf64_Sym& symbol = symbols_[index];
    if (symbol.st_shndx == SHN_UNDEF || name_of(symbol) != name) return;
    const uint16_t version = versions_ != nullptr ? versions_[index] : 0;
    if (version < kNotDefault || (found == nullptr && version == (kNotDefault | kOldestVersion))) {
      found = &symbol;
    }
  });
  return found;
}

Range Object::tables() const {
  Range tables = {address_of(symbols_), address_of(symbols_)};
  if (address_of(strings_) > tables.begin) tables.end = address_of(strings_) + string_bytes_;
  for (const auto table : relocations_) {
    if (address_of(table.data()) >= tables.end)
      tables.end = address_of(table.data() + table.size());
  }
  return tables;
}

uintptr_t Object::address_of_symbol(std::string_view name) const {
  const Elf64_Sym* symbol = definition(name);
  if (symbol == nullptr) return 0;
  const uintptr_t original = original_values.find(address_of(symbol));
  const uintptr_t address = bias_ + (original != 0 ? original : symbol->st_value);
  if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC) return address;
  return reinterpret_cast<uintptr_t (*)(unsigned long)>(address)(getauxval(AT_HWCAP));
}

Range Object::extent_of_symbol(std::string_view name) const {
  const Elf64_Sym* symbol = definition(name);
  if (symbol == nullptr) return {};
  return {bias_ + symbol->st_value, bias_ + symbol->st_value + symbol->st_size};
}

void Object::for_each_relocation(FunctionRef<void(const Elf64_Rela&)> visit) const {
  for (const auto table : relocations_) {
    for (const Elf64_Rela& relocation : table) visit(relocation);
  }
}

void Object::for_each_binding(FunctionRef<void(const char*, uintptr_t&)> visit) const {
  const size_t skipped = std::min(relative_count_, relocations_[0].size());
  for (const auto table : {relocations_[0].subspan(skipped), relocations_[1]}) {
    for (const Elf64_Rela& relocation : table) {
      const auto type = static_cast<uint32_t>(ELF64_R_TYPE(relocation.r_info));
      if (type == arch::kRelocationCall || type == arch::kRelocationData ||
          (type == arch::kRelocationAbsolute && relocation.r_offset % sizeof(uintptr_t) == 0)) {
        visit(strings_ + symbol_of(relocation).st_name,
              *pointer_to<uintptr_t>(bias_ + relocation.r_offset));
      }
    }
  }
}

std::span<const Elf64_Phdr> segments_at(uintptr_t header_address) {
  if (!is_readable(header_address)) return {};
  const auto& header = *pointer_to<const Elf64_Ehdr>(header_address);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
  // Tools such as patchelf move the table; it is then mapped at its offset or not at all.
  const uintptr_t table = header_address + header.e_phoff;
  if (!is_readable(table) || !is_readable(table + header.e_phnum * sizeof(Elf64_Phdr) - 1)) {
    return {};
  }
  return {pointer_to<const Elf64_Phdr>(table), header.e_phnum};
}

std::string_view note_in(std::span<const Elf64_Phdr> segments, uintptr_t bias,
                         std::string_view owner, uint32_t type) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const uintptr_t padding = segment.p_align == 8 ? 8 : 4;
    const uintptr_t end = bias + segment.p_vaddr + segment.p_filesz;
    for (uintptr_t at = bias + segment.p_vaddr; at + sizeof(Elf64_Nhdr) <= end;) {
      const auto& note = *pointer_to<const Elf64_Nhdr>(at);
      const std::string_view name(pointer_to<const char>(at + sizeof note), note.n_namesz);
      const uintptr_t body = align_up(at + sizeof note + name.size(), padding);
      if (body + note.n_descsz > end) break;
      if (note.n_type == type && name.starts_with(owner) && name.find('\0') == owner.size()) {
        return {pointer_to<const char>(body), note.n_descsz};
      }
      at = align_up(body + note.n_descsz, padding);
    }
  }
  return {};
}

Range loaded_extent(std::span<const Elf64_Phdr> segments) {
  Range extent = {UINTPTR_MAX, 0};
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    extent.begin = std::min(extent.begin, align_down(segment.p_vaddr, page_size()));
    extent.end = std::max(extent.end, align_up(segment.p_vaddr + segment.p_memsz, page_size()));
  }
  return extent.end == 0 ? Range{} : extent;
}

Range extent_through_code(std::span<const Elf64_Phdr> segments) {
  while (!segments.empty() &&
         (segments.back().p_type != PT_LOAD || (segments.back().p_flags & PF_X) == 0)) {
    segments = segments.first(segments.size() - 1);
  }
  return loaded_extent(segments);
}

}  // namespace heapledger::elf
