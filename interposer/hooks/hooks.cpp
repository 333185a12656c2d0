#include "interposer/hooks/hooks.h"

#include <algorithm>
#include <span>
#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/elf/redirect.h"
#include "interposer/platform/arena.h"

namespace heapledger::hooks {
namespace {

constexpr std::array kTable = {hook_allocator_behind_malloc,
                               hook_cuda_driver,
                               hook_newer_spawns,
                               hook_pools,
                               hook_python,
                               hook_torch};

constexpr size_t kMostHooks = 384;

// Changed under the tables lock, or at start-up. One without a handler is free.
constinit std::array<Hook, kMostHooks> hooks_in_use{};
constinit std::array<elf::Redirection, kMostHooks> new_redirections{};
constinit size_t new_count = 0;

[[gnu::noinline]] uintptr_t run_hook(size_t number, const Arguments& arguments,
                                     const arch::Frame& caller) {
  return hooks_in_use[number].handler(hooks_in_use[number], arguments, caller);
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
  for (const auto row : kTable) row(library);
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
  auto* slot = std::ranges::find(hooks_in_use, nullptr, &Hook::handler);
  if (slot == hooks_in_use.end() || ELF64_ST_TYPE(definition->st_info) != STT_FUNC) return false;
  hook.original = object.bias() + definition->st_value;
  *slot = hook;
  const elf::Redirection redirection = {
      object.name_of(*definition),
      reinterpret_cast<uintptr_t>(kStandIns[slot - hooks_in_use.begin()])};
  new_redirections[new_count++] = redirection;
  return elf::redirect_lookups(map_, {&redirection, 1});
}

void apply_to_initial_libraries() {
  elf::for_each_initial_object([](const link_map& map) {
    const auto redirections = apply_table(map, false);
    if (!redirections.empty()) elf::redirect_bindings(map, redirections);
  });
}

void apply_to(const link_map& map, bool may_have_run) { apply_table(map, may_have_run); }

uintptr_t stand_in_for(uintptr_t original) {
  const Hook* hook = std::ranges::find(hooks_in_use, original, &Hook::original);
  return hook != hooks_in_use.end()
             ? reinterpret_cast<uintptr_t>(kStandIns[hook - hooks_in_use.begin()])
             : 0;
}

void forget_library_at(Range extent) {
  for (Hook& hook : hooks_in_use) {
    if (extent.contains(hook.original)) hook = {};
  }
}

}  // namespace heapledger::hooks
