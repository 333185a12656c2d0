#include "interposer/hooks/hooks.h"

#include <algorithm>
#include <bitset>
#include <span>
#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/elf/redirect.h"
#include "interposer/process/attachment.h"

namespace heapledger::hooks {
namespace {

constexpr std::array kTable = {hook_allocator_behind_malloc,
                               hook_cuda_driver,
                               hook_newer_spawns,
                               hook_pools,
                               hook_python,
                               hook_torch};

constexpr std::array kLateTable = {hook_malloc_late, hook_mappings_late, hook_privileges_late,
                                   hook_cuda_driver, hook_pools,         hook_python,
                                   hook_torch};

constexpr size_t kMostHooks = 384;

struct Replaced {
  uintptr_t original = 0;
  uintptr_t stand_in = 0;
};

// Changed under the tables lock, or at start-up. The program may keep a pointer to a stand-in for
// good, so one without a handler, which an earlier attach has left, still leads to its original.
HEAPLEDGER_LASTING constinit std::array<Hook, kMostHooks> hooks_in_use{};
HEAPLEDGER_LASTING constinit std::array<Replaced, 16> replaced{};
constinit std::array<elf::Redirection, kMostHooks> new_redirections{};
constinit size_t new_count = 0;

[[gnu::noinline]] uintptr_t run_hook(size_t number, const Arguments& arguments,
                                     const arch::Frame& caller) {
  const Hook& hook = hooks_in_use[number];
  if (const attachment::Visit visit; visit && hook.handler != nullptr)
    return hook.handler(hook, arguments, caller);
  return hook.call_original(arguments);
}

uintptr_t pass_on(const Hook& hook, const Arguments& arguments, const arch::Frame& /*caller*/) {
  return hook.call_original(arguments);
}

// Null if the table is full.
Hook* slot_for(uintptr_t original) {
  Hook* slot = hooks_in_use.end();
  if (attachment::is_late()) slot = std::ranges::find(hooks_in_use, original, &Hook::original);
  if (slot == hooks_in_use.end()) slot = std::ranges::find(hooks_in_use, 0U, &Hook::original);
  if (slot == hooks_in_use.end()) slot = std::ranges::find(hooks_in_use, nullptr, &Hook::handler);
  return slot != hooks_in_use.end() ? slot : nullptr;
}

template <size_t kNumber>
uintptr_t stand_in(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                   uintptr_t fifth, uintptr_t sixth) {
  return run_hook(kNumber, {first, second, third, fourth, fifth, sixth}, arch::caller());
}

template <size_t... kNumber>
constexpr auto list_stand_ins(std::index_sequence<kNumber...> /*all*/) {
  return std::array<decltype(&stand_in<0>), sizeof...(kNumber)>{stand_in<kNumber>...};
}

constexpr auto kStandIns = list_stand_ins(std::make_index_sequence<kMostHooks>());

std::span<const elf::Redirection> apply_table(const link_map& map, bool may_have_run) {
  new_count = 0;
  Library library(map, may_have_run);
  using Rows = std::span<void (*const)(Library&)>;
  for (const auto row : attachment::is_late() ? Rows(kLateTable) : Rows(kTable)) row(library);
  return {new_redirections.data(), new_count};
}

}  // namespace

bool Library::defines(std::string_view symbol) const {
  return elf::Object(map_).definition(symbol) != nullptr;
}

bool Library::hook(std::string_view symbol, Hook hook) {
  const elf::Object object(map_);
  const Elf64_Sym* definition = object.definition(symbol);
  if (definition == nullptr) return true;
  if (ELF64_ST_TYPE(definition->st_info) != STT_FUNC) return false;
  hook.original = object.address_of_symbol(symbol);
  Hook* slot = slot_for(hook.original);
  if (slot == nullptr) return false;
  // A pointer does not tell by which name it was found.
  if (slot->handler == nullptr || !attachment::is_late()) {
    if (hook.stand_in == 0)
      hook.stand_in = reinterpret_cast<uintptr_t>(kStandIns[slot - hooks_in_use.begin()]);
    *slot = hook;
  }
  const elf::Redirection redirection = {object.name_of(*definition), slot->stand_in};
  if (new_count < new_redirections.size()) new_redirections[new_count++] = redirection;
  return elf::redirect_lookups(map_, {&redirection, 1});
}

bool Library::replace(std::string_view symbol, uintptr_t stand_in, uintptr_t& original) {
  if (defines(symbol)) original = elf::Object(map_).address_of_symbol(symbol);
  return hook(symbol, {.handler = pass_on, .stand_in = stand_in});
}

void apply_to_initial_libraries() {
  elf::for_each_initial_object([](const link_map& map) {
    const auto redirections = apply_table(map, false);
    if (!redirections.empty()) elf::redirect_bindings(map, redirections);
  });
}

void apply_to(const link_map& map, bool may_have_run) { apply_table(map, may_have_run); }

void apply_late() {
  for (Hook& hook : hooks_in_use) hook.handler = nullptr;
  elf::for_each_object([](const link_map& map) {
    if (!elf::is_interposer(map)) apply_table(map, false);
  });
}

bool move_pointers(elf::Loader loader) {
  std::bitset<4096> may_be_hooked;
  const auto bit_of = [](uintptr_t word) { return word * 0x9e3779b97f4a7c15 >> 52; };
  for (const Hook& hook : hooks_in_use) may_be_hooked[bit_of(hook.original)] = true;
  bool is_all_moved = true;
  elf::for_each_object([&](const link_map& map) {
    if (elf::is_interposer(map)) return;
    // A library's pointers to itself are its own business, but libc and the executable use malloc.
    const Range own =
        &map == elf::libc() || elf::is_executable(map) ? Range{} : elf::extent_of(map);
    is_all_moved &= elf::replace_pointers(map, loader, [&](uintptr_t word) {
      return may_be_hooked[bit_of(word)] && !own.contains(word) ? stand_in_for(word) : 0;
    });
  });
  return is_all_moved;
}

void remove_all() {
  const Range ours = elf::extent_of(elf::interposer());
  elf::for_each_object([&](const link_map& map) { elf::restore_lookups(map, ours); });
  elf::for_each_object([&](const link_map& map) {
    if (elf::is_interposer(map)) return;
    elf::replace_pointers(map, elf::Loader::kMayBeAtWork, [&](uintptr_t word) -> uintptr_t {
      if (!ours.contains(word)) return 0;
      const Hook* hook = std::ranges::find(hooks_in_use, word, &Hook::stand_in);
      if (hook != hooks_in_use.end()) return hook->original;
      const Replaced* found = std::ranges::find(replaced, word, &Replaced::stand_in);
      return found != replaced.end() ? found->original : 0;
    });
  });
}

void note_replaced(uintptr_t original, uintptr_t stand_in) {
  Replaced* entry = std::ranges::find_if(replaced, [&](const Replaced& other) {
    return other.stand_in == stand_in || other.stand_in == 0;
  });
  if (entry != replaced.end()) *entry = {original, stand_in};
}

uintptr_t stand_in_for(uintptr_t original) {
  const Hook* hook = std::ranges::find(hooks_in_use, original, &Hook::original);
  return hook != hooks_in_use.end() && hook->handler != nullptr ? hook->stand_in : 0;
}

void forget_library_at(Range extent) {
  for (Hook& hook : hooks_in_use) {
    if (extent.contains(hook.original)) hook = {};
  }
}

}  // namespace heapledger::hooks
