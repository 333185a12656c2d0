#include "analysis/binary/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <unordered_map>

namespace heapledger::analysis {
namespace {

using DwarfHandle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;
using Indices = std::vector<size_t>;

constexpr int kMaxDepth = 512;

// libelf before 0.189 skips sections compressed with zstd, so hand it their plain bytes.
std::deque<std::string> expand_zstd_sections(ElfFile& file) {
  constexpr uint32_t kCompressedWithZstd = 2;
  constexpr uint64_t kMaxRatio = 1000;
  std::deque<std::string> buffers;
  for (size_t index = 0; index < file.sections().size(); ++index) {
    const Section& section = file.sections()[index];
    Elf64_Chdr header{};
    if ((section.header.sh_flags & SHF_COMPRESSED) == 0 || section.bytes.size() < sizeof header) {
      continue;
    }
    std::memcpy(&header, section.bytes.data(), sizeof header);
    const std::string_view packed = section.bytes.substr(sizeof header);
    if (header.ch_type != kCompressedWithZstd || header.ch_size / kMaxRatio > packed.size())
      continue;
    std::string& plain = buffers.emplace_back(header.ch_size, '\0');
    Elf_Scn* scn = elf_getscn(file.handle(), index);
    Elf_Data* data = elf_getdata(scn, nullptr);
    if (data == nullptr ||
        ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) != plain.size()) {
      continue;
    }
    Elf64_Shdr plain_header = section.header;
    plain_header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    gelf_update_shdr(scn, &plain_header);
    data->d_buf = plain.data();
    data->d_size = plain.size();
    data->d_type = ELF_T_BYTE;
  }
  return buffers;
}

uint64_t number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

template <class Visit>
void for_each_child(Dwarf_Die& parent, Visit visit) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  do visit(child);
  while (dwarf_siblingof(&child, &child) == 0);
}

// Names functions. gcc gives no mangled name to one with internal linkage, such as a lambda or a
// template of one; its namespaces and classes are then its ancestors in the tree.
class FunctionNames {
 public:
  const std::string& name(Dwarf_Die function) {
    Dwarf_Die declaration = declaration_of(function);
    const auto [entry, is_new] = names_.try_emplace(declaration.addr);
    if (is_new) {
      const char* mangled = text_of(function, DW_AT_linkage_name);
      if (mangled == nullptr) mangled = text_of(function, DW_AT_MIPS_linkage_name);
      const char* plain = text_of(function, DW_AT_name);
      if (mangled != nullptr) {
        entry->second = mangled;
      } else if (plain != nullptr) {
        entry->second = qualifiers(declaration) + plain;
      }
    }
    return entry->second;
  }

 private:
  static Dwarf_Die declaration_of(Dwarf_Die die) {
    for (int step = 0; step < 8; ++step) {
      Dwarf_Attribute link;
      const bool has_link = dwarf_attr(&die, DW_AT_abstract_origin, &link) != nullptr ||
                            dwarf_attr(&die, DW_AT_specification, &link) != nullptr;
      Dwarf_Die next;
      if (!has_link || dwarf_formref_die(&link, &next) == nullptr) break;
      die = next;
    }
    return die;
  }

  std::string qualifiers(Dwarf_Die& target, int depth = 0) {
    Dwarf_Die parent;
    std::string text;
    if (depth > 8 || dwarf_diecu(&target, &parent, nullptr, nullptr) == nullptr) return text;
    while (true) {
      const std::vector<Dwarf_Die>& children = children_of(parent);
      const auto after = std::ranges::upper_bound(children, target.addr, {}, &Dwarf_Die::addr);
      if (after == children.begin() || after[-1].addr == target.addr) return text;
      parent = after[-1];
      const int tag = dwarf_tag(&parent);
      if (tag == DW_TAG_lexical_block) continue;
      if (tag == DW_TAG_subprogram) {
        Dwarf_Die declaration = declaration_of(parent);
        text = qualifiers(declaration, depth + 1);
      }
      const char* name = text_of(parent, DW_AT_name);
      if (name == nullptr) name = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{lambda}";
      text.append(name).append("::");
    }
  }

  const std::vector<Dwarf_Die>& children_of(Dwarf_Die& parent) {
    const auto [entry, is_new] = children_.try_emplace(parent.addr);
    std::vector<Dwarf_Die>& children = entry->second;
    if (is_new) for_each_child(parent, [&](Dwarf_Die& child) { children.push_back(child); });
    return children;
  }

  std::unordered_map<void*, std::string> names_;
  std::unordered_map<void*, std::vector<Dwarf_Die>> children_;
};

// libdw's own look-ups need .debug_aranges, which clang omits, and lose inlined callers under
// link-time optimisation. Walking each unit's tree works for all of them.
class LineReader {
 public:
  explicit LineReader(std::span<const uint64_t> addresses)
      : addresses_(addresses), all_(addresses.size()), calls_(all_.size()), lines_(all_.size()) {
    std::iota(all_.begin(), all_.end(), 0);
  }

  std::vector<std::vector<SourceLine>> read(Dwarf* dwarf) && {
    Dwarf_CU* unit = nullptr;
    Dwarf_Die root;
    while (dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &root, nullptr) == 0) {
      Indices wanted = within(root, all_);
      std::erase_if(wanted, [&](size_t index) { return !lines_[index].empty(); });
      if (wanted.empty()) continue;
      // With split DWARF the tree is in another file, and the line table here.
      uint8_t type = 0;
      Dwarf_Die split{};
      dwarf_cu_info(unit, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
      walk(type == DW_UT_skeleton && split.addr != nullptr ? split : root, wanted, {}, 0);
      for (const size_t index : wanted) describe(root, index);
      names_ = {};
    }
    return std::move(lines_);
  }

 private:
  // Those of `candidates` whose address lies in the entry's code.
  Indices within(Dwarf_Die& die, const Indices& candidates) const {
    Indices inside;
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &begin, &end)) > 0;) {
      if (begin == 0) continue;  // A copy that the linker discarded.
      auto at = std::ranges::lower_bound(candidates, begin, {},
                                         [&](size_t index) { return addresses_[index]; });
      for (; at != candidates.end() && addresses_[*at] < end; ++at) inside.push_back(*at);
    }
    std::ranges::sort(inside);
    inside.erase(std::unique(inside.begin(), inside.end()), inside.end());
    return inside;
  }

  void walk(Dwarf_Die& parent, const Indices& in_unit, const Indices& in_function, int depth) {
    if (depth > kMaxDepth) return;
    for_each_child(parent, [&](Dwarf_Die& die) {
      switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram: {
          const Indices inside = within(die, in_unit);
          for (const size_t index : inside) calls_[index] = {die};
          walk(die, in_unit, inside, depth + 1);
          break;
        }
        case DW_TAG_inlined_subroutine: {
          if (in_function.empty()) break;
          const Indices inside = within(die, in_function);
          for (const size_t index : inside) calls_[index].push_back(die);
          if (!inside.empty()) walk(die, in_unit, inside, depth + 1);
          break;
        }
        case DW_TAG_lexical_block:
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
          walk(die, in_unit, in_function, depth + 1);
          break;
        default:
          break;
      }
    });
  }

  void describe(Dwarf_Die& root, size_t index) {
    const char* folder = text_of(root, DW_AT_comp_dir);
    const auto full_path = [&](const char* file) -> std::string {
      if (file == nullptr) return "";
      const bool is_relative = file[0] != '/' && folder != nullptr && folder[0] == '/';
      return is_relative ? std::string(folder) + "/" + file : file;
    };
    SourceLine next;
    if (Dwarf_Line* row = dwarf_getsrc_die(&root, addresses_[index])) {
      int line = 0;
      dwarf_lineno(row, &line);
      next.line = line;
      next.file = full_path(dwarf_linesrc(row, nullptr, nullptr));
    }
    std::vector<Dwarf_Die> calls = std::move(calls_[index]);
    if (calls.empty() && !next.file.empty()) lines_[index].push_back(next);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&root, &files, nullptr);
    for (; !calls.empty(); calls.pop_back()) {
      Dwarf_Die& call = calls.back();
      next.symbol = names_.name(call);
      lines_[index].push_back(next);
      next.line = number_of(call, DW_AT_call_line);
      next.file =
          full_path(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr));
    }
  }

  std::span<const uint64_t> addresses_;
  Indices all_;
  std::vector<std::vector<Dwarf_Die>> calls_;  // For each address, from the outermost.
  std::vector<std::vector<SourceLine>> lines_;
  FunctionNames names_;
};

}  // namespace

std::vector<std::vector<SourceLine>> read_source_lines(ElfFile& file,
                                                       std::span<const uint64_t> addresses,
                                                       const SearchPath& search) {
  const std::deque<std::string> expanded = expand_zstd_sections(file);
  std::unique_ptr<ElfFile> shared_file;
  DwarfHandle shared(nullptr, &dwarf_end);
  const DwarfHandle dwarf(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr), &dwarf_end);
  if (dwarf == nullptr) return std::vector<std::vector<SourceLine>>(addresses.size());

  // dwz moves what several files share to another, which libdw seeks only on this machine.
  const char* name = nullptr;
  const void* id = nullptr;
  if (const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf.get(), &name, &id); size > 0) {
    shared_file =
        open_by_build_id({static_cast<const char*>(id), static_cast<size_t>(size)}, search);
    if (shared_file != nullptr) {
      shared.reset(dwarf_begin_elf(shared_file->handle(), DWARF_C_READ, nullptr));
    }
    if (shared != nullptr) dwarf_setalt(dwarf.get(), shared.get());
  }
  return LineReader(addresses).read(dwarf.get());
}

}  // namespace heapledger::analysis
