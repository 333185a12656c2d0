#include "interposer/stack/modules.h"

#include <array>
#include <cstring>

#include "collector/wire/site_id.h"
#include "interposer/elf/link_chain.h"
#include "interposer/platform/file.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/text.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/environment.h"
#include "interposer/process/events.h"

namespace heapledger::modules {
namespace {

constinit StableVector<Module, 8, 16> all_modules;
constinit StableVector<uint32_t, 8, 16> native_numbers;
constinit WordMap number_by_map;
constinit WordMap python_files_by_hash;

// Ends with a zero byte.
std::string_view executable_path() {
  // With no interpreter, the kernel ran the loader itself and the program was its argument.
  if (getauxval(AT_BASE) == 0) return environment::command().data();
  static constinit std::array<char, PATH_MAX> path{};
  const bool linked =
      kernel(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path.data(), path.size() - 1) > 0;
  return linked ? path.data() : pointer_to<const char>(getauxval(AT_EXECFN));
}

void add_size_and_time(wire::Module& file) {
  struct stat status {};
  if (kernel(SYS_newfstatat, AT_FDCWD, file.path.data(), &status, 0) != 0) return;
  file.file_bytes = static_cast<uint64_t>(status.st_size);
  file.modified_ns = modified_ns(status);
}

uint32_t unloaded_module_like(const wire::Module& file) {
  for (uint32_t index = 1; index <= native_numbers.size(); ++index) {
    const uint32_t number = native_numbers[index];
    const wire::Module& known = get(number).record;
    if (get(number).extent.size() == 0 && known.build_id == file.build_id &&
        base_name(known.path) == base_name(file.path) && known.file_bytes == file.file_bytes &&
        known.modified_ns == file.modified_ns) {
      return number;
    }
  }
  return 0;
}

// The strings of `file` need not outlive the call.
uint32_t add(wire::Module file, std::span<const Elf64_Phdr> segments, uintptr_t bias) {
  file.build_id = elf::note_in(segments, bias, ELF_NOTE_GNU, NT_GNU_BUILD_ID);
  if (file.build_id.empty()) add_size_and_time(file);
  uint32_t number = unloaded_module_like(file);
  if (number == 0) {
    const bool has_file =
        file.role != wire::ModuleRole::kInterposer && bias != getauxval(AT_SYSINFO_EHDR);
    file.path = has_file && !file.path.starts_with('/')
                    ? arena::copy(absolute_path(file.path).view())
                    : arena::copy(file.path);
    file.soname = arena::copy(file.soname);
    file.build_id = arena::copy(file.build_id);
    Module module;
    module.record = file;
    module.identity = wire::module_identity(file.build_id, file.path);
    number = all_modules.append(module);
    if (number == 0 || native_numbers.append(number) == 0) return 0;
  }
  Module& module = get(number);
  module.bias = bias;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_GNU_EH_FRAME) module.frame_index = bias + segment.p_vaddr;
  }
  const Range extent =
      bias == _r_debug.r_ldbase ? elf::extent_through_code(segments) : elf::loaded_extent(segments);
  module.extent = {bias + extent.begin, bias + extent.end};
  return number;
}

void add_if_new(const link_map& map, bool may_have_run) {
  if (map.l_ld == nullptr || number_by_map.find(address_of(&map)) != 0) return;
  const auto segments = elf::segments_of(map);
  if (segments.empty()) return;
  wire::Module file;
  file.path = elf::is_executable(map) ? executable_path() : map.l_name;
  file.soname = elf::Object(map).soname();
  if (elf::is_executable(map)) file.role = wire::ModuleRole::kExecutable;
  if (elf::is_interposer(map)) file.role = wire::ModuleRole::kInterposer;
  const uint32_t number = add(file, segments, map.l_addr);
  if (number == 0) return;
  get(number).thread_local_bytes = elf::thread_local_bytes(segments);
  get(number).map = &map;
  number_by_map.set(address_of(&map), number);
  events::module_loaded(number, may_have_run);
}

uint32_t search(uintptr_t address) {
  static constinit uint32_t last_found = 0;
  if (last_found != 0 && get(last_found).extent.contains(address)) return last_found;
  for (uint32_t index = 1; index <= native_numbers.size(); ++index) {
    const uint32_t number = native_numbers[index];
    if (get(number).extent.contains(address)) return last_found = number;
  }
  return 0;
}

}  // namespace

uint32_t count() { return all_modules.size(); }
Module& get(uint32_t number) { return all_modules[number]; }

void add_loaded() {
  elf::for_each_object([](const link_map& map) { add_if_new(map, false); });
}

void add_private(Range extent) {
  wire::Module file;
  file.path = "";
  file.role = wire::ModuleRole::kInterposer;
  add(file, elf::segments_at(extent.begin), extent.begin);
}

uint32_t of_python_file(std::string_view path) {
  // Generated code may have a new name each time, and must leave room for libraries.
  constexpr uint32_t kMostPythonFiles = 50'000;
  constexpr std::string_view kAllOthers = "<further files>";
  const uint64_t key = wire::text_identity(path) | 1;
  if (const uint64_t known = python_files_by_hash.find(key)) return static_cast<uint32_t>(known);
  if (count() - native_numbers.size() >= kMostPythonFiles && path != kAllOthers)
    return of_python_file(kAllOthers);
  Module module;
  module.record.path = arena::copy(path);
  module.record.role = wire::ModuleRole::kPythonFile;
  module.identity = wire::module_identity({}, path);
  if (path.starts_with('/')) add_size_and_time(module.record);
  const uint32_t number = all_modules.append(module);
  python_files_by_hash.set(key, number);
  return number;
}

uint32_t containing(uintptr_t address) {
  if (const uint32_t number = search(address)) return number;
  // What libc loads for itself (character sets, name services) does not pass through dlopen.
  const link_map* map = elf::object_with_code_at(address);
  if (map == nullptr) return 0;
  add_if_new(*map, true);
  return search(address);
}

bool is_known(const link_map* map) { return number_by_map.find(address_of(map)) != 0; }

Range remove(const link_map* map) {
  const auto number = static_cast<uint32_t>(number_by_map.find(address_of(map)));
  if (number == 0) return {};
  number_by_map.set(address_of(map), 0);
  Module& module = get(number);
  const Range extent = module.extent;
  module.extent = {};
  module.map = nullptr;
  module.frame_index = 0;
  module.has_run = false;
  return extent;
}

}  // namespace heapledger::modules
