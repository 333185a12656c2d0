#include "collector/attach/code.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <list>

#include "collector/os/other_process.h"
#include "collector/wire/attach.h"

namespace heapledger::attach {
namespace {

// What may hold a lock that loading a library or starting a thread needs, while it calls others.
constexpr auto kLockHolders = std::to_array<std::string_view>(
    {"malloc",         "calloc",          "realloc",        "free",    "cfree",
     "memalign",       "aligned_alloc",   "posix_memalign", "valloc",  "pvalloc",
     "malloc_trim",    "malloc_info",     "malloc_stats",   "fork",    "exit",
     "quick_exit",     "dl_iterate_phdr", "dlopen",         "dlclose", "dlsym",
     "pthread_create", "cxa_finalize"});

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// "libc.so.6" or "libc-2.28.so", and perhaps deleted.
bool is_named(std::string_view name, std::string_view library) {
  return name.starts_with(library) && (name.substr(library.size()).starts_with(".so") ||
                                       name.substr(library.size()).starts_with("-2."));
}

uint64_t address_in(Dwfl_Module* module, std::string_view function) {
  for (int index = 1, count = dwfl_module_getsymtab(module); index < count; ++index) {
    GElf_Sym symbol{};
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
    const std::string_view versioned = name != nullptr ? name : "";
    if (versioned.substr(0, versioned.find('@')) == function && symbol.st_shndx != SHN_UNDEF &&
        GELF_ST_TYPE(symbol.st_info) == STT_FUNC && GELF_ST_BIND(symbol.st_info) != STB_LOCAL)
      return address;
  }
  return 0;
}

}  // namespace

// What libdw's callbacks need.
struct Code::Walk {
  const Target& target;
  std::vector<os::MappedFile> files;
  const machine::Registers* registers = nullptr;
  std::list<std::vector<uint8_t>> images{};

  // As much of the file as is mapped, which has the dynamic symbols and the unwind tables.
  Elf* read_image(uint64_t base) {
    constexpr uint64_t kLargest = 256 << 20;
    auto header = target.value_at<Elf64_Ehdr>(base);
    std::vector<uint8_t>& image = images.emplace_back(sizeof header);
    std::optional<uint64_t> bias;
    for (size_t index = 0;
         index < header.e_phnum && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0; ++index) {
      const auto segment =
          target.value_at<Elf64_Phdr>(base + header.e_phoff + index * sizeof(Elf64_Phdr));
      if (segment.p_type != PT_LOAD || std::max(segment.p_offset, segment.p_filesz) > kLargest)
        continue;
      if (!bias) bias = base + segment.p_offset - segment.p_vaddr;
      image.resize(std::max<size_t>(image.size(), segment.p_offset + segment.p_filesz));
      if (!target.read(*bias + segment.p_vaddr,
                       std::span(image).subspan(segment.p_offset, segment.p_filesz)))
        return nullptr;
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    std::memcpy(image.data(), &header, sizeof header);
    return bias ? elf_memory(reinterpret_cast<char*>(image.data()), image.size()) : nullptr;
  }

  // A file that was deleted or replaced, as by an upgrade, is read from memory.
  static int find_file(Dwfl_Module* /*module*/, void** held, const char* name, Dwarf_Addr base,
                       char** /*path*/, Elf** elf) {
    auto& walk = *static_cast<Walk*>(*held);
    const auto file = std::ranges::find(walk.files, name, &os::MappedFile::path);
    os::Descriptor opened;
    if (file != walk.files.end())
      opened =
          os::open_mapped_file(walk.target.pid(), *file, [](uint64_t /*size*/) { return true; });
    if (!opened) *elf = walk.read_image(base);
    return opened.release();
  }

  static int find_no_debug_file(Dwfl_Module* /*module*/, void** /*held*/, const char* /*name*/,
                                Dwarf_Addr /*base*/, const char* /*path*/, const char* /*link*/,
                                GElf_Word /*checksum*/, char** /*found*/) {
    return -1;
  }

  static bool find_thread(Dwfl* /*session*/, pid_t /*thread*/, void* held, void** for_thread) {
    *for_thread = held;
    return true;
  }

  static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* held) {
    const bool was_read = static_cast<Walk*>(held)->target.read(
        address, {reinterpret_cast<uint8_t*>(word), sizeof *word});
    *word &= machine::kAddressMask;
    return was_read;
  }

  static bool give_registers(Dwfl_Thread* thread, void* held) {
    const machine::Registers& registers = *static_cast<Walk*>(held)->registers;
    const std::vector<uint64_t> values = machine::in_dwarf_order(registers);
    dwfl_thread_state_register_pc(thread, machine::program_counter(registers));
    return dwfl_thread_state_registers(thread, 0, values.size(), values.data());
  }
};

Code::Code(const Target& target) : target_(target) {}
Code::~Code() { dwfl_end(session_); }

absl::StatusOr<std::unique_ptr<Code>> Code::read(const Target& target) {
  static constexpr Dwfl_Callbacks kFiles = {Walk::find_file, Walk::find_no_debug_file, nullptr,
                                            nullptr};
  static constexpr Dwfl_Thread_Callbacks kThreads = {
      [](Dwfl* /*session*/, void* /*held*/, void** /*for_thread*/) { return 0; },
      Walk::find_thread,
      Walk::read_word,
      Walk::give_registers,
      nullptr,
      nullptr};
  std::unique_ptr<Code> code(new Code(target));
  code->walk_ = std::make_unique<Walk>(Walk{target, os::mapped_code_files(target.pid())});
  code->session_ = dwfl_begin(&kFiles);
  if (code->session_ == nullptr || dwfl_linux_proc_report(code->session_, target.pid()) != 0 ||
      dwfl_report_end(code->session_, nullptr, nullptr) != 0)
    return target.refusal("its mappings cannot be read");
  const auto add_module = [](Dwfl_Module* module, void** held, const char* name,
                             Dwarf_Addr /*base*/, void* self) {
    *held = static_cast<Code*>(self)->walk_.get();
    static_cast<Code*>(self)->add(module, name);
    return int{DWARF_CB_OK};
  };
  dwfl_getmodules(code->session_, add_module, code.get(), 0);
  if (code->in_libc("gnu_get_libc_version") == 0)
    return absl::UnavailableError("it has not loaded glibc, which heapledger needs");
  if (code->library_kind_ == Library::kPreloaded && code->in_library(wire::kAttachFunction) == 0)
    return target.refusal(
        "it runs with an older libheapledger.so; use heapledger set and snapshot");
  GElf_Addr bias = 0;
  if (!dwfl_attach_state(code->session_, dwfl_module_getelf(code->libc_.front(), &bias),
                         target.pid(), &kThreads, code->walk_.get()))
    return target.refusal(std::string("its stacks cannot be read: ") + dwfl_errmsg(-1));
  return code;
}

void Code::add(Dwfl_Module* module, const std::string& path) {
  const std::string_view name = file_name(path);
  std::error_code error;
  if (is_named(name, "libc")) {
    // With dlmopen there are several. The first was mapped highest, and is added last.
    libc_.insert(libc_.begin(), module);
  } else if (is_named(name, "libpthread") || is_named(name, "libdl")) {
    libc_.push_back(module);
  } else if (name.starts_with("ld-linux") || is_named(name, "ld")) {
    // Where other mappings lie in its gap, its data comes as a second module.
    forbidden_.push_back(module);
    if (loader_ == nullptr) loader_ = module;
  } else if (const bool is_attached = name.starts_with("memfd:libheapledger");
             is_attached || name.starts_with("libheapledger")) {
    forbidden_.push_back(library_ = module);
    library_kind_ = is_attached ? Library::kAttached : Library::kPreloaded;
  } else if (path == std::filesystem::read_symlink(target_.path("/exe"), error)) {
    if (executable_ != nullptr) return;
    executable_ = module;
    executable_has_malloc_ = address_in(module, "malloc") != 0;
  } else if (name.find("alloc") != std::string_view::npos) {
    forbidden_.push_back(module);
  }
}

uint64_t Code::in_libc(std::string_view function) const {
  for (Dwfl_Module* module : libc_) {
    if (const uint64_t address = address_in(module, function)) return address;
  }
  return 0;
}

bool Code::is_in_libc(uint64_t address) const {
  return std::ranges::count(libc_, dwfl_addrmodule(session_, address)) != 0;
}

uint64_t Code::in_library(std::string_view function) const {
  return library_ != nullptr ? address_in(library_, function) : 0;
}

uint64_t Code::spare_bytes(size_t count) const {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  for (Dwfl_Module* module : {libc_.front(), loader_, executable_}) {
    GElf_Addr bias = 0;
    Elf* elf = module != nullptr ? dwfl_module_getelf(module, &bias) : nullptr;
    GElf_Phdr segment{};
    for (int index = 0; elf != nullptr && gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
      const uint64_t end = bias + segment.p_vaddr + segment.p_memsz;
      const uint64_t spare = (0 - end) % page;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 && spare >= count)
        return end + spare - count;
    }
  }
  return 0;
}

bool Code::is_forbidden(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(session_, address);
  if (module == nullptr) return false;
  if (std::ranges::count(forbidden_, module) != 0) return true;
  if (!is_in_libc(address) && (module != executable_ || !executable_has_malloc_)) return false;
  GElf_Off offset = 0;
  GElf_Sym symbol{};
  const char* found =
      dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  std::string_view name = found != nullptr && offset < symbol.st_size ? found : "";
  name = name.substr(0, name.find('@'));
  for (const std::string_view prefix : {"__libc_", "__"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::ranges::count(kLockHolders, name) != 0;
}

Code::Safety Code::safety_of(const machine::Registers& registers, bool is_waiting) {
  constexpr size_t kMostFrames = 2048;
  const uint64_t pc = machine::program_counter(registers);
  // Most of libc's functions have no name, so any of them may be a part of malloc.
  if (!is_waiting && (is_in_libc(pc) || is_forbidden(pc))) return Safety::kUnsafe;
  struct Frames {
    std::vector<uint64_t> addresses;
    bool has_signal = false;
  } frames;
  const auto add_frame = [](Dwfl_Frame* frame, void* held) {
    auto& [addresses, has_signal] = *static_cast<Frames*>(held);
    Dwarf_Addr address = 0;
    bool is_exact = false;
    if (!dwfl_frame_pc(frame, &address, &is_exact) || addresses.size() == kMostFrames)
      return int{DWARF_CB_ABORT};
    has_signal |= is_exact && !addresses.empty();
    addresses.push_back(is_exact ? address : address - 1);
    return int{DWARF_CB_OK};
  };
  walk_->registers = &registers;
  const bool has_ended = dwfl_getthread_frames(session_, target_.pid(), add_frame, &frames) == 0;
  if (frames.has_signal || frames.addresses.empty() ||
      std::ranges::any_of(frames.addresses,
                          [&](uint64_t address) { return is_forbidden(address); }))
    return Safety::kUnsafe;
  // A thread starts in libc, and the first one calls libc at once.
  const bool is_whole =
      has_ended &&
      std::any_of(frames.addresses.rbegin(),
                  frames.addresses.rbegin() + std::min<ptrdiff_t>(2, std::ssize(frames.addresses)),
                  [&](uint64_t address) { return is_in_libc(address); });
  if (executable_has_malloc_ && !is_waiting && !is_whole) return Safety::kUnsafe;
  return is_whole && (is_waiting || !executable_has_malloc_) ? Safety::kSafe : Safety::kLikelySafe;
}

}  // namespace heapledger::attach
