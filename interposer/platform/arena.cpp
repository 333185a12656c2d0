#include "interposer/platform/arena.h"

#include <atomic>
#include <cstring>
#include <new>
#include <utility>

namespace heapledger::arena {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kSharedMappingBytes = size_t{2} << 20;

// At the start of each mapping.
struct Mapping {
  Mapping* next;
  size_t bytes;
  std::atomic<size_t> used;
};

struct Other {
  Other* next;
  Range range;
};

constinit std::atomic<Other*> other_ranges = nullptr;
constinit std::atomic<Mapping*> all_mappings = nullptr;
constinit std::atomic<Mapping*> shared_mapping = nullptr;

Mapping* add_mapping(size_t bytes) {
  // A closed page in front keeps out an overrun of whatever the kernel maps below.
  const uintptr_t fence = map_anonymous(page_size() + bytes);
  if (fence == 0) return nullptr;
  kernel(SYS_mprotect, fence, page_size(), PROT_NONE);
  auto* mapping =
      new (pointer_to(fence + page_size())) Mapping{all_mappings, bytes, sizeof(Mapping)};
  while (!all_mappings.compare_exchange_weak(mapping->next, mapping)) {
  }
  return mapping;
}

void* take(Mapping* mapping, size_t bytes) {
  if (mapping == nullptr) return nullptr;
  const size_t alignment = bytes >= page_size() ? page_size() : kCacheLine;
  size_t used = mapping->used;
  while (align_up(used, alignment) + bytes <= mapping->bytes) {
    const size_t start = align_up(used, alignment);
    if (mapping->used.compare_exchange_weak(used, start + bytes)) {
      return pointer_to(address_of(mapping) + start);
    }
  }
  return nullptr;
}

}  // namespace

void* allocate(size_t bytes) {
  if (bytes > kSharedMappingBytes / 4) {
    return take(add_mapping(align_up(bytes, page_size()) + page_size()), bytes);
  }
  if (void* memory = take(shared_mapping, bytes)) return memory;
  Mapping* fresh = add_mapping(kSharedMappingBytes);
  void* memory = take(fresh, bytes);
  if (fresh != nullptr) shared_mapping = fresh;
  return memory;
}

std::string_view copy(std::string_view text) {
  char* memory = text.empty() ? nullptr : allocate_array<char>(text.size() + 1);
  if (memory == nullptr) return "";
  std::memcpy(memory, text.data(), text.size());
  return {memory, text.size()};
}

void populate(void* start, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // Since Linux 5.14.
  const uintptr_t end = address_of(start) + bytes;
  const uintptr_t first_page = align_down(address_of(start), page_size());
  if (bytes > page_size() && kernel(SYS_madvise, first_page, end - first_page, kPopulateWrite) == 0)
    return;
  for (uintptr_t at = address_of(start); at < end; at = align_up(at + 1, page_size())) {
    *pointer_to<volatile char>(at) = 0;
  }
}

void discard(void* start, size_t bytes) {
  const uintptr_t begin = align_up(address_of(start), page_size());
  const uintptr_t end = align_down(address_of(start) + bytes, page_size());
  if (begin < end) kernel(SYS_madvise, begin, end - begin, MADV_DONTNEED);
}

void for_each_mapping(FunctionRef<void(Range)> visit) {
  for (const Mapping* mapping = all_mappings; mapping != nullptr; mapping = mapping->next) {
    visit({address_of(mapping), address_of(mapping) + mapping->bytes});
  }
}

void unmap_with_all(Range range) {
  auto* other = allocate_array<Other>(1);
  if (other == nullptr) return;
  other->range = range;
  other->next = other_ranges.exchange(other);
}

void unmap_all(FunctionRef<void()> forget) {
  const Other* other = other_ranges;
  const Mapping* mapping = all_mappings;
  forget();
  for (; other != nullptr; other = other->next)
    kernel(SYS_munmap, other->range.begin, other->range.size());
  while (mapping != nullptr) {
    const Mapping* unmapped = std::exchange(mapping, mapping->next);
    kernel(SYS_munmap, address_of(unmapped) - page_size(), page_size() + unmapped->bytes);
  }
}

}  // namespace heapledger::arena
