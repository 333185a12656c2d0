#include "interposer/blocks/program_allocator.h"

#include <malloc.h>

#include "interposer/elf/link_chain.h"
#include "interposer/platform/text.h"

namespace heapledger::program_allocator {
namespace {

constinit Functions libc_functions;
constinit const link_map* next_definer = nullptr;
constinit bool next_is_glibc = true;
constinit bool next_ends_chain = true;
constinit const link_map* next_implementer = nullptr;
constinit std::array<Range, 2> next_code;

Functions look_up(FunctionRef<uintptr_t(std::string_view)> address) {
  Functions functions;
  const auto bind = [&]<class Function>(Function*& function, std::string_view name) {
    function = reinterpret_cast<Function*>(address(name));
  };
  bind(functions.malloc, "malloc");
  bind(functions.calloc, "calloc");
  bind(functions.realloc, "realloc");
  bind(functions.memalign, "memalign");
  bind(functions.free, "free");
  bind(functions.usable_size, "malloc_usable_size");
  return functions;
}

}  // namespace

void resolve() {
  const elf::Object libc(*elf::libc());
  libc_functions = look_up([&](std::string_view name) { return libc.address_of_symbol(name); });
  next_functions = look_up([](std::string_view name) { return elf::next_address(name); });
  next_definer = elf::next_definer("malloc");
  if (next_definer == nullptr) next_definer = elf::libc();
  next_is_glibc = next_definer == elf::libc();
  next_ends_chain = next_functions == libc_functions;
  for (const std::string_view mark : {"mallctl", "tc_malloc", "mi_malloc"}) {
    next_ends_chain |= elf::Object(*next_definer).definition(mark) != nullptr;
  }
  const bool is_proxy = elf::Object(*next_definer).definition("__TBB_malloc_proxy") != nullptr;
  next_implementer = is_proxy ? elf::next_definer("scalable_malloc") : nullptr;
  if (next_implementer == nullptr) next_implementer = next_definer;
  next_code = {elf::extent_of(*next_definer), elf::extent_of(*next_implementer)};
}

void set_up_glibc() {
  // Setting a parameter that glibc ignores does so without taking any memory.
  const uintptr_t set_parameter = elf::Object(*elf::libc()).address_of_symbol("mallopt");
  if (set_parameter != 0) call(reinterpret_cast<decltype(&mallopt)>(set_parameter), M_NLBLKS, 0);
}

const Functions& of_libc() { return libc_functions; }
const link_map* definer() { return next_definer; }
const link_map* implementer() { return next_implementer; }
bool is_glibc() { return next_is_glibc; }
bool is_end_of_chain() { return next_ends_chain; }
std::string_view name() { return is_glibc() ? "glibc" : base_name(next_definer->l_name); }
bool has_code_at(uintptr_t address) {
  return !is_glibc() && (next_code[0].contains(address) || next_code[1].contains(address));
}

}  // namespace heapledger::program_allocator
