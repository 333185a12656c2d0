// Every form of operator new and delete.
//
// Ours stand in only for the C++ runtime's or an allocator's. If the program replaces any form, the
// runtime's others must forward to it, so ours step aside and the blocks are seen at malloc. In a
// program without a C++ runtime they are hidden, so that a plugin's own operators are found; if a
// plugin later brings libstdc++, they take its place then.
//
// A failed allocation goes to the operator that we stand in for, which runs the new-handler and
// throws. Nothing here needs a C++ runtime.
#include <algorithm>
#include <new>

#include "interposer/blocks/unsampled.h"
#include "interposer/elf/link_chain.h"
#include "interposer/entry/bindings.h"
#include "interposer/entry/calls.h"

namespace heapledger {
namespace {

using wire::Entry;

constexpr std::array<std::string_view, 20> kNames = {
    "_Znwm",
    "_Znam",
    "_ZnwmRKSt9nothrow_t",
    "_ZnamRKSt9nothrow_t",
    "_ZnwmSt11align_val_t",
    "_ZnamSt11align_val_t",
    "_ZnwmSt11align_val_tRKSt9nothrow_t",
    "_ZnamSt11align_val_tRKSt9nothrow_t",
    "_ZdlPv",
    "_ZdaPv",
    "_ZdlPvm",
    "_ZdaPvm",
    "_ZdlPvRKSt9nothrow_t",
    "_ZdaPvRKSt9nothrow_t",
    "_ZdlPvSt11align_val_t",
    "_ZdaPvSt11align_val_t",
    "_ZdlPvmSt11align_val_t",
    "_ZdaPvmSt11align_val_t",
    "_ZdlPvSt11align_val_tRKSt9nothrow_t",
    "_ZdaPvSt11align_val_tRKSt9nothrow_t",
};

consteval size_t form(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kNames, name) - kNames.begin());
}

using Redirections = std::array<elf::Redirection, kNames.size()>;

constinit std::array<uintptr_t, kNames.size()> originals{};
constinit bool is_standing_in = false;
constinit bool awaits_runtime = false;

bool defines_any(const link_map& map) {
  const elf::Object object(map);
  return std::ranges::any_of(kNames, [&](auto name) { return object.definition(name) != nullptr; });
}

bool is_runtime_or_allocator(const link_map& map) {
  const std::string_view soname = elf::Object(map).soname();
  return soname.starts_with("libstdc++.so") || soname.starts_with("libc++.so") ||
         soname.starts_with("libc++abi.so") || &map == program_allocator::definer();
}

Redirections to_ours() {
  const elf::Object ours(elf::interposer());
  Redirections redirections;
  std::ranges::transform(kNames, redirections.begin(), [&](std::string_view name) {
    return elf::Redirection{name, ours.address_of_symbol(name)};
  });
  return redirections;
}

void hide_ours() {
  Redirections redirections;
  std::ranges::transform(kNames, redirections.begin(), [](std::string_view name) {
    return elf::Redirection{name, 0};
  });
  elf::redirect_lookups(elf::interposer(), redirections);
}

template <size_t kForm, class Result, class... Argument>
Result call_original(Argument... argument) {
  static_assert(kForm < kNames.size());
  return reinterpret_cast<Result (*)(Argument...)>(originals[kForm])(argument...);
}

// The runtime's operator would come back to malloc, and give the block a second chance of a sample.
[[gnu::noinline]] void* new_while_sampling(calls::Request request, const arch::Frame& caller) {
  return is_standing_in ? calls::allocate(request, caller) : nullptr;
}

[[gnu::always_inline]] inline void* try_new(const calls::Request& request,
                                            const arch::Frame& caller) {
  if (sampling::is_on()) [[unlikely]] {
    return new_while_sampling(request, arch::Frame(caller));
  }
  ReentrancyGuard entered;
  return entered && is_standing_in ? tracking::allocate(entered.thread(), request, caller)
                                   : nullptr;
}

[[gnu::noinline]] void* try_other_new(size_t size, std::align_val_t alignment, Entry entry,
                                      const arch::Frame& caller) {
  const auto asked = static_cast<size_t>(alignment);
  if (is_standing_in && (asked & (asked - 1)) == 0 && unsampled::passes_allocation(size)) {
    const program_allocator::Functions& next = program_allocator::next();
    return asked == 0 ? next.malloc(size) : next.memalign(std::max(asked, block::kAlignment), size);
  }
  const size_t valid = calls::valid_alignment(asked);
  calls::Request request = {valid == 0 ? SIZE_MAX : size, std::max(valid, block::kAlignment),
                            entry};
  request.is_aligned_new = alignment != std::align_val_t{};
  return try_new(request, caller);
}

[[gnu::always_inline]] inline bool try_delete(void* pointer, Release how,
                                              const arch::Frame& caller) {
  if (!is_standing_in) [[unlikely]] {
    ensure_set_up();
    if (!is_standing_in) return false;
  }
  if (calls::try_release(pointer, how, caller)) [[likely]] {
    return true;
  }
  if (!sampling::has_run()) return false;
  // Unsampled, and so from malloc: an allocator's sized delete might take it for another size.
  program_allocator::call(program_allocator::next().free, pointer);
  return true;
}

[[gnu::noinline]] bool try_other_delete(void* pointer, Release how, const arch::Frame& caller) {
  if (!is_standing_in || !unsampled::passes_release(pointer))
    return try_delete(pointer, how, caller);
  program_allocator::next().free(pointer);
  return true;
}

Release aligned(Entry entry, std::align_val_t alignment, size_t size = Release::kNoSize) {
  return {entry, size, calls::valid_alignment(static_cast<size_t>(alignment))};
}

// The common forms jump to these, so that an unsampled call needs no frame.
template <size_t kForm, Entry kEntry>
[[gnu::noipa]] void* tracked_new(size_t size) {
  void* block = try_new({.size = size, .entry = kEntry}, arch::caller());
  return block != nullptr ? block : call_original<kForm, void*>(size);
}

template <size_t kForm, Entry kEntry, class... Size>
[[gnu::noipa]] void tracked_delete(void* block, Size... size) {
  if (!try_delete(block, {kEntry, size...}, arch::caller())) {
    call_original<kForm, void>(block, size...);
  }
}

template <size_t kForm>
[[gnu::noipa]] void* unsampled_new(size_t size) {
  void* block = program_allocator::next().malloc(size);
  return block != nullptr ? block : call_original<kForm, void*>(size);
}

template <size_t kForm, Entry kEntry>
[[gnu::always_inline]] inline void* common_new(size_t size) {
  return is_standing_in && unsampled::passes_allocation(size) ? unsampled_new<kForm>(size)
                                                              : tracked_new<kForm, kEntry>(size);
}

template <size_t kForm, Entry kEntry, class... Size>
[[gnu::always_inline]] inline void common_delete(void* block, Size... size) {
  return is_standing_in && unsampled::passes_release(block)
             ? program_allocator::next().free(block)
             : tracked_delete<kForm, kEntry>(block, size...);
}

}  // namespace

void bind_operators() {
  const link_map* runtime = elf::next_definer(kNames[0]);
  bool is_replaced = elf::earlier_definer("malloc") != nullptr;
  for (size_t i = 0; i < kNames.size(); ++i) {
    const link_map* definer = elf::next_definer(kNames[i]);
    if (definer != nullptr) originals[i] = elf::Object(*definer).address_of_symbol(kNames[i]);
    is_replaced |= elf::earlier_definer(kNames[i]) != nullptr ||
                   (definer != nullptr && !is_runtime_or_allocator(*definer));
  }
  is_standing_in = runtime != nullptr && !is_replaced;
  awaits_runtime = runtime == nullptr && !is_replaced;
  if (!is_standing_in) {
    hide_ours();
  } else if (const link_map* library = elf::next_definer("_ZSt15get_new_handlerv");
             library != nullptr && is_runtime_or_allocator(*library)) {
    elf::redirect_lookups(*library, to_ours());  // For RTLD_DEEPBIND.
  }
}

// libstdc++ first allocates in its constructor, so this runs within dlopen, after relocation.
void bind_operators_of_late_runtime(const link_map& map) {
  const elf::Object runtime(map);
  if (!awaits_runtime || !runtime.soname().starts_with("libstdc++.so")) return;
  awaits_runtime = false;
  bool is_replaced = false;
  elf::for_each_object([&](const link_map& other) {
    is_replaced |= &other != &map && !elf::is_interposer(other) && defines_any(other);
  });
  if (is_replaced) return;
  std::ranges::transform(kNames, originals.begin(),
                         [&](std::string_view name) { return runtime.address_of_symbol(name); });
  is_standing_in = true;
  const Redirections redirections = to_ours();
  elf::redirect_bindings(map, redirections);
  elf::redirect_lookups(map, redirections);
}

}  // namespace heapledger

using heapledger::common_delete;
using heapledger::common_new;
using heapledger::form;
using heapledger::wire::Entry;

#pragma GCC visibility push(default)
void* operator new(size_t size) { return common_new<form("_Znwm"), Entry::kNew>(size); }
void* operator new[](size_t size) { return common_new<form("_Znam"), Entry::kNewArray>(size); }
void operator delete(void* block) noexcept { common_delete<form("_ZdlPv"), Entry::kDelete>(block); }
void operator delete[](void* block) noexcept {
  common_delete<form("_ZdaPv"), Entry::kDeleteArray>(block);
}
void operator delete(void* block, size_t size) noexcept {
  common_delete<form("_ZdlPvm"), Entry::kDelete>(block, size);
}
void operator delete[](void* block, size_t size) noexcept {
  common_delete<form("_ZdaPvm"), Entry::kDeleteArray>(block, size);
}
#pragma GCC visibility pop

// The rarer forms differ only in their parameters, so two macros define all of them.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HEAPLEDGER_NEW(signature, name, attempt, ...)                                \
  [[gnu::visibility("default")]] void* operator signature {                          \
    using namespace heapledger;                                                      \
    void* block = attempt;                                                           \
    return block != nullptr ? block : call_original<form(name), void*>(__VA_ARGS__); \
  }

#define HEAPLEDGER_DELETE(signature, name, attempt, ...)            \
  [[gnu::visibility("default")]] void operator signature noexcept { \
    using namespace heapledger;                                     \
    if (!attempt) call_original<form(name), void>(__VA_ARGS__);     \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Alignment = std::align_val_t;
using NoThrow = const std::nothrow_t&;

HEAPLEDGER_NEW(new(size_t size, NoThrow tag) noexcept, "_ZnwmRKSt9nothrow_t",
               try_other_new(size, {}, Entry::kNew, arch::caller()), size, &tag)
HEAPLEDGER_NEW(new[](size_t size, NoThrow tag) noexcept, "_ZnamRKSt9nothrow_t",
               try_other_new(size, {}, Entry::kNewArray, arch::caller()), size, &tag)
HEAPLEDGER_NEW(new(size_t size, Alignment alignment), "_ZnwmSt11align_val_t",
               try_other_new(size, alignment, Entry::kNew, arch::caller()), size, alignment)
HEAPLEDGER_NEW(new[](size_t size, Alignment alignment), "_ZnamSt11align_val_t",
               try_other_new(size, alignment, Entry::kNewArray, arch::caller()), size, alignment)
HEAPLEDGER_NEW(new(size_t size, Alignment alignment, NoThrow tag) noexcept,
               "_ZnwmSt11align_val_tRKSt9nothrow_t",
               try_other_new(size, alignment, Entry::kNew, arch::caller()), size, alignment, &tag)
HEAPLEDGER_NEW(new[](size_t size, Alignment alignment, NoThrow tag) noexcept,
               "_ZnamSt11align_val_tRKSt9nothrow_t",
               try_other_new(size, alignment, Entry::kNewArray, arch::caller()), size, alignment,
               &tag)

HEAPLEDGER_DELETE(delete(void* block, NoThrow tag), "_ZdlPvRKSt9nothrow_t",
                  try_other_delete(block, {Entry::kDelete}, arch::caller()), block, &tag)
HEAPLEDGER_DELETE(delete[] (void* block, NoThrow tag), "_ZdaPvRKSt9nothrow_t",
                  try_other_delete(block, {Entry::kDeleteArray}, arch::caller()), block, &tag)
HEAPLEDGER_DELETE(delete(void* block, Alignment alignment), "_ZdlPvSt11align_val_t",
                  try_other_delete(block, aligned(Entry::kDelete, alignment), arch::caller()),
                  block, alignment)
HEAPLEDGER_DELETE(delete[] (void* block, Alignment alignment), "_ZdaPvSt11align_val_t",
                  try_other_delete(block, aligned(Entry::kDeleteArray, alignment), arch::caller()),
                  block, alignment)
HEAPLEDGER_DELETE(delete(void* block, size_t size, Alignment alignment), "_ZdlPvmSt11align_val_t",
                  try_other_delete(block, aligned(Entry::kDelete, alignment, size), arch::caller()),
                  block, size, alignment)
HEAPLEDGER_DELETE(delete[] (void* block, size_t size, Alignment alignment),
                  "_ZdaPvmSt11align_val_t",
                  try_other_delete(block, aligned(Entry::kDeleteArray, alignment, size),
                                   arch::caller()),
                  block, size, alignment)
HEAPLEDGER_DELETE(delete(void* block, Alignment alignment, NoThrow tag),
                  "_ZdlPvSt11align_val_tRKSt9nothrow_t",
                  try_other_delete(block, aligned(Entry::kDelete, alignment), arch::caller()),
                  block, alignment, &tag)
HEAPLEDGER_DELETE(delete[] (void* block, Alignment alignment, NoThrow tag),
                  "_ZdaPvSt11align_val_tRKSt9nothrow_t",
                  try_other_delete(block, aligned(Entry::kDeleteArray, alignment), arch::caller()),
                  block, alignment, &tag)
