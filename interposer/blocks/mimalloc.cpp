#include "interposer/blocks/mimalloc.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "interposer/blocks/mappings.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/elf/private_library.h"
#include "interposer/platform/text.h"
#include "interposer/process/environment.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_local.h"
#include "interposer/stack/modules.h"

namespace heapledger::mimalloc {
namespace {

constexpr uint32_t kMostSuspicions = 32;
constexpr uint32_t kMostGenerations = 256;
constexpr uint32_t kFewHeaps = 32;

// As mi_version() gives them. Until 3.2 each part had one digit.
constexpr int kFirstToTrimOwnPages = 214;
constexpr int kFirstUnchecked = 30500;

ThreadHeap* (*heap_new)() = nullptr;
ThreadHeap* (*part_of_this_thread)(ThreadHeap*) = nullptr;  // From 3.2 on.
ThreadHeap* (*heap_get_default)() = nullptr;
void (*heap_collect)(ThreadHeap*, bool force) = nullptr;
void (*heap_delete)(ThreadHeap*) = nullptr;
void (*thread_done)() = nullptr;
int (*version)() = nullptr;
constinit std::span<const std::byte> thread_image;

constinit std::atomic<bool> may_allocate = false;
constinit std::atomic<uint32_t> current_generation = 0;
constinit std::atomic<uint32_t> open_heaps = 0;
constinit std::atomic<uint64_t> page_changes = 0;

// Each thread's heap reserves 32 MiB of address space, which a limited program cannot spare.
bool address_space_forbids() {
  return options().allocator == wire::AllocatorChoice::kAuto && address_space_is_limited();
}

void* map(void* hint, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
  if (address_space_forbids()) return MAP_FAILED;
  const long result = kernel(SYS_mmap, hint, bytes, protection, flags, descriptor, offset);
  if (result < 0) return MAP_FAILED;
  const auto start = static_cast<uintptr_t>(result);
  mappings::add(nullptr, {{start, start + bytes}, mappings::Owner::kMimalloc});
  return pointer_to(start);
}

int unmap(uintptr_t start, size_t bytes) {
  mappings::remove(nullptr, {start, start + bytes});
  ++page_changes;
  return kernel(SYS_munmap, start, bytes) == 0 ? 0 : -1;
}

template <long kNumber>
int change_pages(void* start, size_t bytes, int how) {
  ++page_changes;
  return kernel(kNumber, start, bytes, how) == 0 ? 0 : -1;
}

long only_random(long number, long first, long second, long third) {
  return number == SYS_getrandom ? std::max(kernel(number, first, second, third), -1L) : -1;
}

// Stands in for libc's table behind toupper, with which mimalloc reads our settings. That one
// follows the program's locale, and an old glibc has none until its constructor has run.
const int32_t** ascii_capitals() {
  static constexpr auto kCapitals = [] {
    std::array<int32_t, 128> capitals{};
    for (int32_t c = 0; c < 128; ++c) capitals[c] = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
    return capitals;
  }();
  static constinit const int32_t* table = kCapitals.data();
  return &table;
}

std::optional<elf::PrivateLibrary> map_library() {
  static constinit int own_errno = 0;
  // Later versions would reserve a gibibyte at a time, and ask for huge pages.
  static constinit std::array<const char*, 3> settings = {"MIMALLOC_ARENA_RESERVE=64MiB",
                                                          "MIMALLOC_ALLOW_THP=0", nullptr};
  static constinit const char** own_environment = settings.data();
  const auto fail = +[] { return -1L; };
  const auto do_nothing = +[] { return 0L; };
  const std::array<elf::Import, 20> imports = {{
      {"mmap", map},
      {"munmap", unmap},
      {"mprotect", change_pages<SYS_mprotect>},
      {"madvise", change_pages<SYS_madvise>},
      {"clock_gettime", read_clock},
      {"syscall", only_random},
      {"__errno_location", +[] { return &own_errno; }},
      {"__ctype_toupper_loc", ascii_capitals},
      {"environ", &own_environment},
      {"_environ", &own_environment},
      {"__environ", &own_environment},
      {"__tls_get_addr",
       +[](const size_t* module_and_offset) {
         return &tls.mimalloc_storage[module_and_offset[1]];
       }},
      {"getenv", do_nothing},
      {"open", fail},
      {"access", fail},
      {"prctl", fail},
      {"fputs", do_nothing},
      {"__cxa_atexit", do_nothing},
      // We tell it ourselves when a thread ends.
      {"pthread_key_create", do_nothing},
      {"pthread_setspecific", do_nothing},
  }};
  return elf::load_private_library("libmimalloc.so.2:libmimalloc.so.3", imports,
                                   tls.mimalloc_storage);
}

// A forked child's thread has its storage from the parent.
void prepare_thread_storage() {
  if (std::ranges::all_of(tls.mimalloc_storage, [](std::byte b) { return b == std::byte{0}; })) {
    std::ranges::copy(thread_image, tls.mimalloc_storage.begin());
  }
}

bool bind_functions(const elf::PrivateLibrary& library) {
  const bool shares_heaps = library.bind("mi_heap_theap", part_of_this_thread);
  return library.bind(shares_heaps ? "mi_theap_malloc" : "mi_heap_malloc", functions.heap_malloc) &&
         library.bind(shares_heaps ? "mi_theap_get_default" : "mi_heap_get_default",
                      heap_get_default) &&
         library.bind(shares_heaps ? "mi_theap_collect" : "mi_heap_collect", heap_collect) &&
         library.bind("mi_free", functions.free) &&
         library.bind("mi_usable_size", functions.usable_size) &&
         library.bind("mi_heap_new", heap_new) && library.bind("mi_heap_delete", heap_delete) &&
         library.bind("mi_thread_done", thread_done) && library.bind("mi_version", version);
}

// Secure and debug builds encode them, which would read as damage.
bool has_plain_links() {
  std::array<void*, 3> blocks;
  for (void*& block : blocks) block = functions.heap_malloc(heap_get_default(), 48);
  const bool are_plain = std::ranges::all_of(blocks, [](void* block) {
    return block != nullptr && address_of(block) % 16 == 0 && has_sane_link(address_of(block));
  });
  for (void* block : blocks) functions.free(block);
  return are_plain;
}

// Returns why it cannot be used, or nothing.
std::string_view start() {
  const auto library = map_library();
  if (!library || !bind_functions(*library)) return "could not be loaded";
  modules::add_private(library->extent);
  mappings::add(nullptr, {library->extent, mappings::Owner::kMimalloc});
  if (version() >= kFirstUnchecked) return "is of a later version than heapledger knows";
  thread_image = library->thread_image;
  prepare_thread_storage();
  for (const uintptr_t constructor : library->object.constructors()) {
    reinterpret_cast<void (*)()>(constructor)();
  }
  return has_plain_links() ? "" : "is a build that keeps its free blocks in another way";
}

}  // namespace

void load() {
  const wire::AllocatorChoice choice = options().allocator;
  if (choice == wire::AllocatorChoice::kProgram || address_space_forbids() ||
      (choice == wire::AllocatorChoice::kAuto &&
       (!program_allocator::is_glibc() || environment::asks_glibc_to_perturb()))) {
    return;
  }
  const std::string_view obstacle = start();
  may_allocate = may_free = obstacle.empty();
  if (obstacle.empty()) return;
  Text<256> text;
  text << "mimalloc " << obstacle << ", so blocks came from " << program_allocator::name() << ".";
  notes::add(wire::NoteKind::kOther, text.view());
}

void Heap::refresh() {
  if (!can_free()) {
    heap_ = nullptr;
    return;
  }
  prepare_thread_storage();
  const uint32_t generation = current_generation;
  const bool must_wait =
      own_ == nullptr && open_heaps >= kFewHeaps && blocks_without_ < kBlocksToEarnOne;
  if (is_closed_ || !may_allocate || must_wait) {
    heap_ = nullptr;
    return;
  }
  if (own_ == nullptr || generation != generation_) {
    if (own_ == nullptr) ++open_heaps;
    own_ = heap_get_default();
    if (generation != 0) own_ = heap_new();
    if (generation != 0 && own_ != nullptr && part_of_this_thread != nullptr)
      own_ = part_of_this_thread(own_);
    generation_ = generation;
  }
  heap_ = own_;
}

void Heap::close() {
  if (own_ != nullptr && can_free() && current_generation == 0) thread_done();
  if (own_ != nullptr) --open_heaps;
  heap_ = own_ = nullptr;
  is_closed_ = true;
}

bool Heap::trim(FunctionRef<void(FunctionRef<void(Heap&)>)> for_each_other) {
  const uint64_t before = page_changes;
  const bool may_collect = can_free() && current_generation == 0;
  // Older versions give back only what heaps have let go of, as deleting a thread's first heap
  // makes it do. They must be asked through a further heap, or the first thread would take it all
  // over.
  const bool must_let_go = may_collect && version() < kFirstToTrimOwnPages;
  ThreadHeap* helper = must_let_go && own_ != nullptr ? heap_new() : nullptr;
  const auto trim_one = [&](Heap& other) {
    if (!may_collect || other.own_ == nullptr) return;
    must_let_go ? heap_delete(other.own_) : heap_collect(other.own_, true);
  };
  for_each_other(trim_one);
  trim_one(*this);
  if (helper != nullptr) {
    heap_collect(helper, true);
    heap_delete(helper);
  }
  return page_changes != before;
}

void abandon_heaps(bool damage_is_certain) {
  if (!may_allocate || (!damage_is_certain && current_generation >= kMostSuspicions)) return;
  if (++current_generation >= kMostGenerations) may_allocate = false;
  advance_epoch();
}

void stop_allocating() {
  if (may_allocate.exchange(false)) advance_epoch();
}

void stop_using() {
  may_allocate = false;
  if (may_free.exchange(false) && wiped_at_fork().epoch != 0) advance_epoch();
}

}  // namespace heapledger::mimalloc
