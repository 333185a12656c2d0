#include "interposer/elf/link_chain.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <optional>

#include "collector/wire/attach.h"
#include "interposer/platform/lasting.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger::elf {
namespace {

// dlopen allocates before it adds to the list, so the first call here comes before any has. After
// attach, only those up to libc and the loader are sure to stay, and no later one may be read.
const link_map* last_initial_object() {
  static constinit std::atomic<const link_map*> last = nullptr;
  if (last.load(std::memory_order_relaxed) == nullptr) {
    const link_map* found = nullptr;
    const bool is_late = was_loaded_by_attach();
    int missing = 2;
    for (const link_map* map = _r_debug.r_map; map != nullptr && missing != 0; map = map->l_next) {
      const std::string_view soname = is_late ? Object(*map).soname() : "";
      const bool is_of_glibc = soname == "libc.so.6" || soname.starts_with("ld-linux");
      if (!is_late || is_of_glibc) found = map;
      missing -= is_of_glibc ? 1 : 0;
    }
    last = found;
  }
  return last;
}

// Looks on one side of the interposer.
const link_map* first_definer(std::string_view name, bool after_interposer) {
  const link_map* found = nullptr;
  bool passed_interposer = false;
  for_each_initial_object([&](const link_map& map) {
    if (is_interposer(map)) {
      passed_interposer = true;
    } else if (found == nullptr && passed_interposer == after_interposer &&
               Object(map).definition(name) != nullptr) {
      found = &map;
    }
    passed_interposer |= was_loaded_by_attach();
  });
  return found;
}

// Other objects may be unloaded meanwhile, so their records are only ever copied. Code lies between
// an object's start and its dynamic section.
const link_map* search_without_lock(uintptr_t address) {
  constexpr int kMostObjects = 65536;  // A freed record may lead anywhere.
  const link_map* map = _r_debug.r_map;
  link_map copy{};
  for (int seen = 0; seen < kMostObjects && safe_load(address_of(map), copy); ++seen) {
    if (copy.l_addr != 0 && Range{copy.l_addr, address_of(copy.l_ld)}.contains(address)) return map;
    map = copy.l_next;
  }
  return nullptr;
}

}  // namespace

void for_each_object(FunctionRef<void(const link_map&)> visit) {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) visit(*map);
}

void with_objects_locked(FunctionRef<void()> work) {
  const auto once = [](dl_phdr_info* /*first*/, size_t /*size*/, void* held) {
    (*static_cast<FunctionRef<void()>*>(held))();
    return 1;
  };
  dl_iterate_phdr(once, &work);
}

bool was_loaded_by_attach() {
  HEAPLEDGER_LASTING static constinit std::optional<bool> answer;
  if (!answer) answer = interposer().l_name == wire::kAttachedLibraryPath;
  return *answer;
}

void for_each_initial_object(FunctionRef<void(const link_map&)> visit) {
  const link_map* last = last_initial_object();
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    visit(*map);
    if (map == last) break;
  }
}

bool is_executable(const link_map& map) { return &map == _r_debug.r_map; }
bool is_interposer(const link_map& map) { return map.l_ld == _DYNAMIC; }

const link_map& interposer() {
  HEAPLEDGER_LASTING static constinit const link_map* own = nullptr;
  for (const link_map* map = _r_debug.r_map; own == nullptr; map = map->l_next) {
    if (is_interposer(*map)) own = map;
  }
  return *own;
}

const link_map* libc() {
  constexpr std::string_view kOnlyInLibc = "gnu_get_libc_version";
  static constinit std::atomic<const link_map*> known = nullptr;
  if (known == nullptr) known = next_definer(kOnlyInLibc);
  if (known == nullptr) known = earlier_definer(kOnlyInLibc);
  return known;
}

std::span<const Elf64_Phdr> segments_of(const link_map& map) {
  const auto describes_map = [&](std::span<const Elf64_Phdr> segments) {
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type == PT_DYNAMIC) return map.l_addr + segment.p_vaddr == address_of(map.l_ld);
    }
    return false;
  };
  if (is_executable(map)) {
    const std::span segments(pointer_to<const Elf64_Phdr>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
    if (describes_map(segments)) return segments;
  }
  if (const auto segments = segments_at(map.l_addr); describes_map(segments)) return segments;
  // Linked at an address of its own, or with a moved table. The loader's private fields follow the
  // public ones, and among them are l_phdr, l_entry and l_phnum in a row.
  constexpr size_t kWordsToSearch = 128;
  const auto* word = reinterpret_cast<const uintptr_t*>(&map);
  for (size_t i = 0; i < kWordsToSearch && is_readable(address_of(&word[i + 2])); ++i) {
    const std::span segments(pointer_to<const Elf64_Phdr>(word[i]), word[i + 2] & 0xffff);
    if (word[i] % alignof(Elf64_Phdr) == 0 && !segments.empty() && segments.size() <= 64 &&
        is_readable(word[i]) && is_readable(word[i] + segments.size_bytes() - 1) &&
        describes_map(segments)) {
      return segments;
    }
  }
  return {};
}

Range extent_of(const link_map& map) {
  const Range extent = loaded_extent(segments_of(map));
  return {map.l_addr + extent.begin, map.l_addr + extent.end};
}

const link_map* next_definer(std::string_view name) { return first_definer(name, true); }
const link_map* earlier_definer(std::string_view name) { return first_definer(name, false); }

uintptr_t next_address(std::string_view name) {
  const link_map* map = next_definer(name);
  if (map == nullptr) map = libc();  // Which comes first if we were not preloaded.
  return map == nullptr ? 0 : Object(*map).address_of_symbol(name);
}

uintptr_t address_in_late_part_of_libc(std::string_view name) {
  uintptr_t address = 0;
  with_objects_locked([&] {
    for_each_object([&](const link_map& map) {
      const Object object(map);
      if (address == 0 && object.is_part_of_libc()) address = object.address_of_symbol(name);
    });
  });
  return address;
}

const link_map* object_with_code_at(uintptr_t address) {
  auto* find_object = HEAPLEDGER_NEXT(_dl_find_object).get();  // Since glibc 2.35.
  if (find_object == nullptr) return search_without_lock(address);
  dl_find_object found;
  return find_object(pointer_to(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

bool is_code_of_libc(uintptr_t address) {
  const link_map* map = object_with_code_at(address);
  return map != nullptr && Object(*map).is_part_of_libc();
}

// Only the first gives itself away without cgo, and only the second if it has no build ID.
bool is_written_in_go(const link_map& map) {
  constexpr uint32_t kBuildId = 4;
  return !note_in(segments_of(map), map.l_addr, "Go", kBuildId).empty() ||
         Object(map).definition("_cgo_topofstack") != nullptr;
}

}  // namespace heapledger::elf
