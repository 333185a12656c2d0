#include "analysis/binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

namespace heapledger::analysis {
namespace {

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

template <class T>
std::span<const T> as_table(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) != 0) return {};
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace

std::string_view text_at(std::string_view bytes, uint64_t offset) {
  if (offset >= bytes.size()) return {};
  bytes.remove_prefix(offset);
  return bytes.substr(0, bytes.find('\0'));
}

Symbol SymbolTable::read(const Elf64_Sym& entry) const {
  const std::string_view name = text_at(names_, entry.st_name);
  return {.name = name.substr(0, name.find('@')),
          .range = {entry.st_value, entry.st_value + entry.st_size},
          .binding = static_cast<uint8_t>(ELF64_ST_BIND(entry.st_info))};
}

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path) {
  return adopt(os::open_regular_file(path));
}

std::unique_ptr<ElfFile> ElfFile::adopt(os::Descriptor file) {
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  start_libelf();
  std::unique_ptr<ElfFile> result(new ElfFile);
  result->modified_ns_ = status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec;
  result->file_ = std::move(file);
  result->elf_ = elf_begin(result->file_.get(), ELF_C_READ_MMAP_PRIVATE, nullptr);
  return result->read_headers() ? std::move(result) : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::from_bytes(std::string bytes) {
  start_libelf();
  std::unique_ptr<ElfFile> result(new ElfFile);
  result->owned_bytes_ = std::move(bytes);
  result->elf_ = elf_memory(result->owned_bytes_.data(), result->owned_bytes_.size());
  return result->read_headers() ? std::move(result) : nullptr;
}

ElfFile::~ElfFile() { elf_end(elf_); }

bool ElfFile::read_headers() {
  if (elf_ == nullptr || gelf_getehdr(elf_, &header_) == nullptr ||
      header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_ident[EI_DATA] != ELFDATA2LSB) {
    return false;
  }
  size_t size = 0;
  const char* data = elf_rawfile(elf_, &size);
  size_t names = 0;
  if (data == nullptr || elf_getshdrstrndx(elf_, &names) != 0) return false;
  bytes_ = {data, size};
  sections_.emplace_back();
  for (Elf_Scn* scn = elf_nextscn(elf_, nullptr); scn != nullptr; scn = elf_nextscn(elf_, scn)) {
    Section& section = sections_.emplace_back();
    if (gelf_getshdr(scn, &section.header) == nullptr) continue;
    if (const char* name = elf_strptr(elf_, names, section.header.sh_name)) section.name = name;
    if (section.header.sh_type != SHT_NOBITS && section.header.sh_offset < size) {
      section.bytes = bytes_.substr(section.header.sh_offset, section.header.sh_size);
    }
  }
  return true;
}

std::string_view ElfFile::build_id() const {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_, &id);
  return size > 0 ? std::string_view(static_cast<const char*>(id), size) : std::string_view();
}

std::string_view ElfFile::dynamic_text(int64_t tag) const {
  const Section* dynamic = section(".dynamic");
  if (dynamic == nullptr || dynamic->header.sh_link >= sections_.size()) return {};
  for (const Elf64_Dyn& entry : as_table<Elf64_Dyn>(dynamic->bytes)) {
    if (entry.d_tag == tag) {
      return text_at(sections_[dynamic->header.sh_link].bytes, entry.d_un.d_val);
    }
  }
  return {};
}

const Section* ElfFile::section(std::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name && !section.bytes.empty()) return &section;
  }
  return nullptr;
}

std::string_view ElfFile::bytes_at(uint64_t address) const {
  for (const Section& section : sections_) {
    if ((section.header.sh_flags & SHF_ALLOC) != 0 && section.range().contains(address)) {
      return section.bytes.substr(address - section.header.sh_addr);
    }
  }
  return {};
}

std::vector<uint64_t> ElfFile::pointers_in(std::string_view name) const {
  const Section* table = section(name);
  if (table == nullptr) return {};
  const auto stored = as_table<uint64_t>(table->bytes);
  std::vector<uint64_t> pointers(stored.begin(), stored.end());
  const Section* relocations = section(".rela.dyn");
  if (relocations == nullptr || std::ranges::count(pointers, 0) == 0) return pointers;
  for (const Elf64_Rela& relocation : as_table<Elf64_Rela>(relocations->bytes)) {
    const uint64_t slot = (relocation.r_offset - table->header.sh_addr) / sizeof(uint64_t);
    if (slot < pointers.size()) pointers[slot] = relocation.r_addend;
  }
  return pointers;
}

SymbolTable ElfFile::symbols(uint32_t type) const {
  for (const Section& section : sections_) {
    if (section.header.sh_type == type && section.header.sh_link < sections_.size()) {
      return {as_table<Elf64_Sym>(section.bytes), sections_[section.header.sh_link].bytes};
    }
  }
  return {};
}

}  // namespace heapledger::analysis
