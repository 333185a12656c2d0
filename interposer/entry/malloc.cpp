// The malloc family: each function's conventions for arguments and failure.
#include <malloc.h>

#include <cstdlib>

#include "interposer/blocks/unsampled.h"
#include "interposer/elf/link_chain.h"
#include "interposer/entry/bindings.h"
#include "interposer/entry/calls.h"
#include "interposer/entry/export.h"
#include "interposer/process/notes.h"

namespace heapledger {
namespace {

using program_allocator::next;
using wire::Entry;

// An impossible size, which the program's allocator then refuses in its own way.
size_t product(size_t count, size_t size) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

void* do_realloc(void* pointer, size_t size, const arch::Frame& caller) {
  if (size != 0 || pointer == nullptr) {
    return calls::resize(pointer, {.size = size, .entry = Entry::kRealloc}, caller);
  }
  calls::release(pointer, {Entry::kRealloc}, caller);
  return nullptr;
}

// For the two functions that tensors come from.
[[gnu::always_inline]] inline void* memalign_inline(size_t alignment, size_t size, Entry entry,
                                                    const arch::Frame& caller) {
  if (alignment > block::kAlignment && is_power_of_two(alignment)) [[likely]] {
    if (unsampled::passes_allocation(size)) return next().memalign(alignment, size);
    void* block = calls::try_allocate({size, alignment, entry}, caller);
    return block != nullptr ? block : calls::allocate_untracked({size, alignment, entry});
  }
  if (calls::valid_alignment(alignment) == 0) {
    errno = EINVAL;
    return nullptr;
  }
  return calls::allocate({size, calls::valid_alignment(alignment), entry}, caller);
}

[[gnu::noinline]] void* do_memalign(size_t alignment, size_t size, Entry entry,
                                    const arch::Frame& caller) {
  return memalign_inline(alignment, size, entry, caller);
}

[[gnu::always_inline]] inline int do_posix_memalign(void** result, size_t alignment, size_t size,
                                                    const arch::Frame& caller) {
  if (alignment < sizeof(void*) || !is_power_of_two(alignment)) return EINVAL;
  void* block = memalign_inline(alignment, size, Entry::kPosixMemalign, caller);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

size_t whole_pages(size_t size) {
  return size > SIZE_MAX - page_size() ? SIZE_MAX : align_up(size, page_size());
}

// The functions below stand in for libc's own. They are reached from a library that skips the
// interposer, and then track as usual; or from a wrapper that we have just called, which expects to
// have reached the end of the chain.
namespace libc_side {

using program_allocator::of_libc;

void* malloc(size_t size) {
  if (tls.in_program_allocator) return of_libc().malloc(size);
  return calls::allocate({.size = size}, arch::caller());
}

void* calloc(size_t count, size_t size) {
  if (tls.in_program_allocator) return of_libc().calloc(count, size);
  return calls::allocate({.size = product(count, size), .entry = Entry::kCalloc, .zeroed = true},
                         arch::caller());
}

void* realloc(void* pointer, size_t size) {
  if (tls.in_program_allocator) return of_libc().realloc(pointer, size);
  return do_realloc(pointer, size, arch::caller());
}

void free(void* pointer) {
  if (tls.in_program_allocator) return of_libc().free(pointer);
  calls::release(pointer, {}, arch::caller());
}

void* memalign(size_t alignment, size_t size) {
  if (tls.in_program_allocator) return of_libc().memalign(alignment, size);
  return do_memalign(alignment, size, Entry::kMemalign, arch::caller());
}

int posix_memalign(void** result, size_t alignment, size_t size) {
  if (!tls.in_program_allocator) return do_posix_memalign(result, alignment, size, arch::caller());
  *result = of_libc().memalign(alignment, size);
  return *result != nullptr ? 0 : ENOMEM;
}

void* valloc(size_t size) {
  if (tls.in_program_allocator) return of_libc().memalign(page_size(), size);
  return do_memalign(page_size(), size, Entry::kValloc, arch::caller());
}

void* pvalloc(size_t size) { return valloc(whole_pages(size)); }

size_t usable_size(void* pointer) {
  if (tls.in_program_allocator) return of_libc().usable_size(pointer);
  return calls::usable_size(pointer);
}

}  // namespace libc_side

// The exported functions jump to these, so that an unsampled call needs no frame.
namespace tracked {

[[gnu::noipa]] void* malloc(size_t size) {
  if (void* block = calls::try_allocate({.size = size}, arch::caller())) [[likely]] {
    return block;
  }
  return calls::allocate_untracked({.size = size});
}

[[gnu::noipa]] void free(void* pointer) {
  if (!calls::try_release(pointer, {}, arch::caller())) [[unlikely]] {
    program_allocator::call(next().free, pointer);
  }
}

[[gnu::noipa]] void* calloc(size_t count, size_t size) {
  const calls::Request request = {
      .size = product(count, size), .entry = Entry::kCalloc, .zeroed = true};
  void* block = calls::try_allocate(request, arch::caller());
  return block != nullptr ? block : calls::allocate_untracked(calls::Request(request));
}

[[gnu::noipa]] void* realloc(void* pointer, size_t size) {
  return do_realloc(pointer, size, arch::caller());
}

}  // namespace tracked
}  // namespace

void bind_malloc_family() {
  const auto to = [](auto* function) { return reinterpret_cast<uintptr_t>(function); };
  const std::array<elf::Redirection, 17> redirections = {{
      {"malloc", to(libc_side::malloc)},
      {"__libc_malloc", to(libc_side::malloc)},
      {"calloc", to(libc_side::calloc)},
      {"__libc_calloc", to(libc_side::calloc)},
      {"realloc", to(libc_side::realloc)},
      {"__libc_realloc", to(libc_side::realloc)},
      {"free", to(libc_side::free)},
      {"__libc_free", to(libc_side::free)},
      {"memalign", to(libc_side::memalign)},
      {"__libc_memalign", to(libc_side::memalign)},
      {"aligned_alloc", to(libc_side::memalign)},
      {"posix_memalign", to(libc_side::posix_memalign)},
      {"valloc", to(libc_side::valloc)},
      {"__libc_valloc", to(libc_side::valloc)},
      {"pvalloc", to(libc_side::pvalloc)},
      {"__libc_pvalloc", to(libc_side::pvalloc)},
      {"malloc_usable_size", to(libc_side::usable_size)},
  }};
  if (elf::redirect_lookups(*elf::libc(), redirections)) return;
  notes::add(wire::NoteKind::kOther,
             "libc's symbol table could not be changed, so libraries that are loaded with "
             "RTLD_DEEPBIND were not tracked.");
}

HEAPLEDGER_EXPORT void* malloc(size_t size) noexcept {
  return unsampled::passes_allocation(size) ? next().malloc(size) : tracked::malloc(size);
}

HEAPLEDGER_EXPORT void free(void* pointer) noexcept {
  return unsampled::passes_release(pointer) ? next().free(pointer) : tracked::free(pointer);
}

HEAPLEDGER_EXPORT void* calloc(size_t count, size_t size) noexcept {
  const bool passes = !unsampled::loader_code.contains(address_of(__builtin_return_address(0))) &&
                      unsampled::passes_allocation(product(count, size));
  return passes ? next().calloc(count, size) : tracked::calloc(count, size);
}

HEAPLEDGER_EXPORT void* realloc(void* pointer, size_t size) noexcept {
  const bool passes = unsampled::passes_release(pointer) && sampling::skips(size);
  return passes ? next().realloc(pointer, size) : tracked::realloc(pointer, size);
}

HEAPLEDGER_EXPORT void* reallocarray(void* pointer, size_t count, size_t size) noexcept {
  // An executable with a malloc of its own gets libc's version, which calls its realloc.
  static const bool realloc_is_replaced = elf::earlier_definer("realloc") != nullptr;
  if (realloc_is_replaced) return HEAPLEDGER_NEXT(reallocarray)(pointer, count, size);
  return do_realloc(pointer, product(count, size), arch::caller());
}

HEAPLEDGER_EXPORT void free_sized(void* pointer, size_t /*size*/) noexcept {
  calls::release(pointer, {}, arch::caller());
}

HEAPLEDGER_EXPORT void free_aligned_sized(void* pointer, size_t /*alignment*/,
                                          size_t /*size*/) noexcept {
  calls::release(pointer, {}, arch::caller());
}

HEAPLEDGER_EXPORT void cfree(void* pointer) noexcept {
  calls::release(pointer, {}, arch::caller());
}

HEAPLEDGER_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
  return do_memalign(alignment, size, Entry::kMemalign, arch::caller());
}

HEAPLEDGER_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
  if (!is_power_of_two(alignment)) {
    // Some allocators round it up and some refuse.
    ensure_set_up();
    void* trial =
        program_allocator::call(HEAPLEDGER_NEXT(aligned_alloc).get(), alignment, size_t{1});
    if (trial == nullptr) return nullptr;
    program_allocator::call(next().free, trial);
  }
  return memalign_inline(alignment, size, Entry::kAlignedAlloc, arch::caller());
}

HEAPLEDGER_EXPORT int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  return do_posix_memalign(result, alignment, size, arch::caller());
}

HEAPLEDGER_EXPORT void* valloc(size_t size) noexcept {
  return do_memalign(page_size(), size, Entry::kValloc, arch::caller());
}

HEAPLEDGER_EXPORT void* pvalloc(size_t size) noexcept {
  return do_memalign(page_size(), whole_pages(size), Entry::kValloc, arch::caller());
}

HEAPLEDGER_EXPORT size_t malloc_usable_size(void* pointer) noexcept {
  return unsampled::passes_release(pointer) ? next().usable_size(pointer)
                                            : calls::usable_size(pointer);
}

// A program that calls these by name has been bound to libc before we could redirect anything.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
HEAPLEDGER_EXPORT void* __libc_malloc(size_t size) { return libc_side::malloc(size); }
HEAPLEDGER_EXPORT void* __libc_calloc(size_t count, size_t size) {
  return libc_side::calloc(count, size);
}
HEAPLEDGER_EXPORT void* __libc_realloc(void* pointer, size_t size) {
  return libc_side::realloc(pointer, size);
}
HEAPLEDGER_EXPORT void* __libc_memalign(size_t alignment, size_t size) {
  return libc_side::memalign(alignment, size);
}
HEAPLEDGER_EXPORT void __libc_free(void* pointer) { libc_side::free(pointer); }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace heapledger
