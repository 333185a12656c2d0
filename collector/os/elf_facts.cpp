#include "collector/os/elf_facts.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>

namespace heapledger::os {
namespace {

std::string read_interpreter(int fd, Elf* elf) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_INTERP) continue;
    std::array<char, PATH_MAX> path{};
    if (pread(fd, path.data(), path.size() - 1, static_cast<off_t>(segment.p_offset)) > 0) {
      return path.data();
    }
  }
  return {};
}

}  // namespace

std::optional<ElfFacts> read_elf_facts(int fd) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  // Reading, unlike mapping, cannot fault when the file shrinks meanwhile.
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd, ELF_C_READ, nullptr), elf_end);
  GElf_Ehdr header;
  if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
  ElfFacts facts{header.e_ident[EI_CLASS] == ELFCLASS64,
                 header.e_machine,
                 read_interpreter(fd, elf.get()),
                 {}};
  const void* build_id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(elf.get(), &build_id); size > 0) {
    facts.build_id.assign(static_cast<const char*>(build_id), size);
  }
  return facts;
}

}  // namespace heapledger::os
