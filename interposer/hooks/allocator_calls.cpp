#include "interposer/hooks/allocator_calls.h"

namespace heapledger::hooks {
namespace {

constexpr auto kStandard = std::to_array<AllocatorCall>({
    {"malloc", Does::kAllocate, "s"},
    {"calloc", Does::kAllocate, "ss0"},
    {"memalign", Does::kAllocate, "as"},
    {"aligned_alloc", Does::kAllocate, "as"},
    {"valloc", Does::kAllocate, "s"},
    {"posix_memalign", Does::kAllocateInto, "pas"},
    {"realloc", Does::kResize, "ps"},
    {"free", Does::kRelease, "p"},
    {"free_sized", Does::kRelease, "p"},
    {"free_aligned_sized", Does::kRelease, "p"},
});

constexpr auto kJemalloc = std::to_array<AllocatorCall>({
    {"mallocx", Does::kAllocate, "sf"},
    {"rallocx", Does::kResize, "psf"},
    {"xallocx", Does::kMeasure, "p"},  // It answers with the size, whether it has grown or not.
    {"sallocx", Does::kMeasure, "p"},
    {"dallocx", Does::kRelease, "p"},
    {"sdallocx", Does::kRelease, "p"},
    {"nallocx", Does::kRoundUp, "s"},
});

constexpr auto kTcmalloc = std::to_array<AllocatorCall>({
    {"tc_malloc", Does::kAllocate, "s"},
    {"tc_malloc_skip_new_handler", Does::kAllocate, "s"},
    {"tc_calloc", Does::kAllocate, "ss0"},
    {"tc_memalign", Does::kAllocate, "as"},
    {"tc_new", Does::kAllocate, "s"},
    {"tc_newarray", Does::kAllocate, "s"},
    {"tc_realloc", Does::kResize, "ps"},
    {"tc_free", Does::kRelease, "p"},
    {"tc_cfree", Does::kRelease, "p"},
    {"tc_free_sized", Does::kRelease, "p"},
    {"tc_delete", Does::kRelease, "p"},
    {"tc_delete_sized", Does::kRelease, "p"},
    {"tc_delete_nothrow", Does::kRelease, "p"},
    {"tc_delete_aligned", Does::kRelease, "p"},
    {"tc_delete_sized_aligned", Does::kRelease, "p"},
    {"tc_deletearray", Does::kRelease, "p"},
    {"tc_deletearray_sized", Does::kRelease, "p"},
    {"tc_deletearray_nothrow", Does::kRelease, "p"},
    {"tc_deletearray_aligned", Does::kRelease, "p"},
    {"tc_deletearray_sized_aligned", Does::kRelease, "p"},
    {"tc_malloc_size", Does::kMeasure, "p"},
    {"malloc_size", Does::kMeasure, "p"},
    {"MallocExtension_GetAllocatedSize", Does::kMeasure, "p"},
    {"tc_nallocx", Does::kRoundUp, "s"},
});

constexpr auto kMimalloc = std::to_array<AllocatorCall>({
    {"mi_malloc", Does::kAllocate, "s"},
    {"mi_malloc_small", Does::kAllocate, "s"},
    {"mi_zalloc", Does::kAllocate, "s0"},
    {"mi_zalloc_small", Does::kAllocate, "s0"},
    {"mi_mallocn", Does::kAllocate, "ss"},
    {"mi_calloc", Does::kAllocate, "ss0"},
    {"mi_malloc_aligned", Does::kAllocate, "sa"},
    {"mi_zalloc_aligned", Does::kAllocate, "sa0"},
    {"mi_calloc_aligned", Does::kAllocate, "ssa0"},
    {"mi_memalign", Does::kAllocate, "as"},
    {"mi_aligned_alloc", Does::kAllocate, "as"},
    {"mi_new", Does::kAllocate, "s"},
    {"mi_new_n", Does::kAllocate, "ss"},
    {"mi_new_aligned", Does::kAllocate, "sa"},
    {"mi_posix_memalign", Does::kAllocateInto, "pas"},
    {"mi_realloc", Does::kResize, "ps"},
    {"mi_reallocf", Does::kResizeOrRelease, "ps"},
    {"reallocf", Does::kResizeOrRelease, "ps"},
    {"mi_reallocn", Does::kResize, "pss"},
    {"mi_reallocarray", Does::kResize, "pss"},
    {"mi_rezalloc", Does::kResize, "ps0"},
    {"mi_recalloc", Does::kResize, "pss0"},
    {"mi_realloc_aligned", Does::kResize, "psa"},
    {"mi_rezalloc_aligned", Does::kResize, "psa0"},
    {"mi_recalloc_aligned", Does::kResize, "pssa0"},
    {"mi_new_realloc", Does::kResize, "ps"},
    {"mi_new_reallocn", Does::kResize, "pss"},
    {"mi_heap_realloc", Does::kResize, "-ps"},
    {"mi_heap_reallocf", Does::kResizeOrRelease, "-ps"},
    {"mi_heap_reallocn", Does::kResize, "-pss"},
    {"mi_free", Does::kRelease, "p"},
    {"mi_cfree", Does::kRelease, "p"},
    {"mi_free_size", Does::kRelease, "p"},
    {"mi_free_aligned", Does::kRelease, "p"},
    {"mi_free_size_aligned", Does::kRelease, "p"},
    {"mi_usable_size", Does::kMeasure, "p"},
    {"mi_malloc_size", Does::kMeasure, "p"},
    {"mi_malloc_usable_size", Does::kMeasure, "p"},
    {"mi_expand", Does::kExpand, "ps"},
    {"mi_good_size", Does::kRoundUp, "s"},
    {"mi_malloc_good_size", Does::kRoundUp, "s"},
});

constexpr auto kTbb = std::to_array<AllocatorCall>({
    {"scalable_malloc", Does::kAllocate, "s"},
    {"scalable_calloc", Does::kAllocate, "ss0"},
    {"scalable_aligned_malloc", Does::kAllocate, "sa"},
    {"scalable_posix_memalign", Does::kAllocateInto, "pas"},
    {"scalable_realloc", Does::kResize, "ps"},
    {"scalable_aligned_realloc", Does::kResize, "psa"},
    {"scalable_free", Does::kRelease, "p"},
    {"scalable_aligned_free", Does::kRelease, "p"},
    {"scalable_msize", Does::kMeasure, "p"},
});

}  // namespace

constinit const AllocatorCalls kStandardCalls = kStandard;
constinit const AllocatorCalls kJemallocCalls = kJemalloc;
constinit const AllocatorCalls kTcmallocCalls = kTcmalloc;
constinit const AllocatorCalls kMimallocCalls = kMimalloc;
constinit const AllocatorCalls kTbbCalls = kTbb;

CallValues values_of(const AllocatorCall& call, const Arguments& arguments) {
  CallValues values;
  for (size_t i = 0; i < call.letters.size(); ++i) {
    const char letter = call.letters[i];
    if (letter == '0') values.zeroed = true;
    if (letter == 'p') values.pointer = arguments[i];
    if (letter == 'a') values.alignment = arguments[i];
    if (letter == 's' && __builtin_mul_overflow(values.size, arguments[i], &values.size)) {
      values.size = SIZE_MAX;
    }
    if (letter == 'f') {
      const auto flags = static_cast<uint32_t>(arguments[i]);
      values.alignment = size_t{1} << (flags & 0x3f);
      values.zeroed = (flags & 0x40) != 0;
      values.names_arena = flags >> 20 != 0;
    }
  }
  return values;
}

uintptr_t block_of(const AllocatorCall& call, const CallValues& values, uintptr_t result) {
  if (call.does != Does::kAllocateInto) return result;
  return static_cast<int>(result) == 0 ? *pointer_to<uintptr_t>(values.pointer) : 0;
}

}  // namespace heapledger::hooks
