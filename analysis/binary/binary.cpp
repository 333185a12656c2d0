#include "analysis/binary/binary.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>

#include <array>
#include <filesystem>
#include <utility>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

bool is_recorded_build(const ElfFile& file, const ledger::Module& module) {
  if (!module.build_id.empty() || !file.build_id().empty()) {
    return file.build_id() == module.build_id;
  }
  // Whole seconds, since archives and other file systems drop the rest.
  constexpr uint64_t kSecond = 1'000'000'000;
  const bool is_rounded = file.modified_ns() == module.modified_ns / kSecond * kSecond;
  return file.bytes().size() == module.file_bytes &&
         (file.modified_ns() == module.modified_ns || is_rounded);
}

std::vector<std::string> debug_roots(const SearchPath& search) {
  std::vector<std::string> roots = search.debug_dirs;
  if (!search.sysroot.empty()) roots.push_back(search.sysroot + "/usr/lib/debug");
  roots.emplace_back("/usr/lib/debug");
  return roots;
}

void find_code(const ledger::Module& module, os::Descriptor kept, const SearchPath& search,
               Binary& binary) {
  const auto consider = [&](std::unique_ptr<ElfFile> file) {
    if (file == nullptr) return;
    if (is_recorded_build(*file, module)) {
      binary.code = std::move(file);
    } else {
      binary.found_other_build = true;
    }
  };
  consider(ElfFile::adopt(std::move(kept)));
  const std::string name(base_name(module.path));
  std::vector<std::string> paths;
  if (!search.sysroot.empty()) {
    paths = {search.sysroot + "/" + module.path, search.sysroot + "/" + name};
  }
  paths.push_back(module.path);
  for (const std::string& folder : search.debug_dirs) paths.push_back(cat(folder, "/", name));
  for (const std::string& path : paths) {
    if (binary.code == nullptr) consider(ElfFile::open(path));
  }
}

// By .gnu_debuglink, or by the module's own name in a folder that the user gave.
std::unique_ptr<ElfFile> open_by_name(const ledger::Module& module, const ElfFile* code,
                                      const SearchPath& search) {
  const std::string name(base_name(module.path));
  const std::string folder = module.path.substr(0, module.path.size() - name.size());
  GElf_Word checksum = 0;
  const char* link = code == nullptr ? nullptr : dwelf_elf_gnu_debuglink(code->handle(), &checksum);
  std::vector<std::string> paths;
  if (link != nullptr) {
    for (const std::string& root : {search.sysroot, std::string()}) {
      paths.push_back(cat(root, folder, link));
      paths.push_back(cat(root, folder, ".debug/", link));
    }
    for (const std::string& root : debug_roots(search)) {
      paths.push_back(cat(root, "/", link));
      paths.push_back(cat(root, "/", folder, link));
    }
  }
  for (const std::string& root : search.debug_dirs) {
    paths.push_back(cat(root, "/", name, ".debug"));
    paths.push_back(cat(root, "/", name));
  }
  if (!search.sysroot.empty()) paths.push_back(search.sysroot + "/" + module.path);
  for (const std::string& path : paths) {
    std::unique_ptr<ElfFile> file = ElfFile::open(path);
    if (file == nullptr || file->section(".symtab") == nullptr) continue;
    const std::string_view bytes = file->bytes();
    const bool matches =
        module.build_id.empty()
            ? link != nullptr &&
                  checksum ==
                      lzma_crc32(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), 0)
            : file->build_id() == module.build_id;
    if (matches) return file;
  }
  return nullptr;
}

std::unique_ptr<ElfFile> open_mini_debug(const ElfFile& code) {
  constexpr size_t kMaxBytes = size_t{1} << 30;
  const Section* section = code.section(".gnu_debugdata");
  lzma_stream stream = LZMA_STREAM_INIT;
  if (section == nullptr || lzma_stream_decoder(&stream, kMaxBytes, 0) != LZMA_OK) return nullptr;
  stream.next_in = reinterpret_cast<const uint8_t*>(section->bytes.data());
  stream.avail_in = section->bytes.size();
  std::string bytes;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && bytes.size() < kMaxBytes) {
    std::array<uint8_t, 65536> buffer;
    stream.next_out = buffer.data();
    stream.avail_out = buffer.size();
    result = lzma_code(&stream, LZMA_FINISH);
    bytes.append(buffer.data(), stream.next_out);
  }
  lzma_end(&stream);
  return result == LZMA_STREAM_END ? ElfFile::from_bytes(std::move(bytes)) : nullptr;
}

bool has_dwarf(const ElfFile* file) {
  return file != nullptr &&
         (file->section(".debug_info") != nullptr || file->section(".zdebug_info") != nullptr);
}

}  // namespace

std::vector<SymbolTable> Binary::symbol_tables() const {
  std::vector<SymbolTable> tables;
  for (const ElfFile* file : {code.get(), debug.get(), mini_debug.get()}) {
    if (file == nullptr || file->symbols(SHT_SYMTAB).entries().empty()) continue;
    tables.push_back(file->symbols(SHT_SYMTAB));
  }
  if (code != nullptr) tables.push_back(code->symbols(SHT_DYNSYM));
  return tables;
}

ElfFile* Binary::file_with_dwarf() const {
  if (has_dwarf(code.get())) return code.get();
  return has_dwarf(debug.get()) ? debug.get() : nullptr;
}

ledger::Module module_of(const std::string& path, const ElfFile& file) {
  return {.path = path,
          .soname = std::string(file.soname()),
          .build_id = std::string(file.build_id()),
          .file_bytes = file.bytes().size(),
          .modified_ns = file.modified_ns()};
}

std::string fullest_path(const ledger::Module& module, const ElfFile& code) {
  namespace fs = std::filesystem;
  std::error_code error;
  const std::unique_ptr<ElfFile> present = ElfFile::open(module.path);
  if (present == nullptr || present->build_id() != code.build_id() ||
      present->modified_ns() != code.modified_ns())
    return module.path;
  const fs::path real = fs::canonical(module.path, error);
  std::string fullest = real;
  if (error || fullest.starts_with("/usr/lib/")) return fullest;
  // Outside the distribution's packages, links often end up as copies.
  const auto is_copy = [&](const fs::path& path) {
    const std::unique_ptr<ElfFile> other = ElfFile::open(path);
    const Section* ours = code.section(".rodata");
    const Section* theirs = other != nullptr ? other->section(".rodata") : nullptr;
    return ours != nullptr && theirs != nullptr && other->bytes().size() == code.bytes().size() &&
           other->build_id() == code.build_id() && ours->bytes == theirs->bytes;
  };
  for (fs::directory_iterator entry(real.parent_path(), error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string& name = entry->path().native();
    if (name.starts_with(fullest + ".") && is_copy(name)) fullest = name;
  }
  return fullest;
}

std::unique_ptr<ElfFile> open_by_build_id(std::string_view build_id, const SearchPath& search) {
  if (build_id.size() < 2) return nullptr;
  const std::string id = hex_bytes(build_id);
  for (const std::string& root : debug_roots(search)) {
    std::unique_ptr<ElfFile> file =
        ElfFile::open(cat(root, "/.build-id/", id.substr(0, 2), "/", id.substr(2), ".debug"));
    if (file != nullptr && file->build_id() == build_id) return file;
  }
  return nullptr;
}

Binary open_binary(const ledger::Module& module, os::Descriptor kept, const SearchPath& search) {
  Binary binary;
  find_code(module, std::move(kept), search, binary);
  const bool is_elsewhere = binary.code == nullptr && !module.build_id.empty() && search.fetch;
  const auto fetch = [&](BuildPart part) {
    std::unique_ptr<ElfFile> file = ElfFile::adopt(search.fetch(module.build_id, part));
    return file != nullptr && is_recorded_build(*file, module) ? std::move(file) : nullptr;
  };
  if (is_elsewhere) binary.code = fetch(BuildPart::kCode);
  if (has_dwarf(binary.code.get())) return binary;
  binary.debug = open_by_build_id(module.build_id, search);
  if (binary.debug == nullptr) binary.debug = open_by_name(module, binary.code.get(), search);
  if (binary.debug == nullptr && is_elsewhere) binary.debug = fetch(BuildPart::kDebug);
  if (binary.debug == nullptr && binary.code != nullptr) {
    binary.mini_debug = open_mini_debug(*binary.code);
  }
  return binary;
}

}  // namespace heapledger::analysis
