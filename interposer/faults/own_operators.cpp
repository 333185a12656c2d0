#include "interposer/faults/own_operators.h"

#include <array>

#include "interposer/elf/link_chain.h"
#include "interposer/process/process.h"
#include "interposer/stack/frame_rule.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/stack/steps.h"

namespace heapledger {
namespace {

enum class Operators : uint8_t {
  kUnknown,
  kOurs,  // Or it has no new and delete expressions.
  kOwn,
  kRuntime,  // It defines the operators that ours stand in for.
};

bool is_in_interposer(uintptr_t address) {
  return modules::get(modules::containing(address_of(_DYNAMIC))).extent.contains(address);
}

bool is_operator(std::string_view name) {
  return name.starts_with("_Znw") || name.starts_with("_Zna") || name.starts_with("_Zdl") ||
         name.starts_with("_Zda");
}

Operators find_out(const modules::Module& module) {
  const elf::Object object(*module.map);
  if (object.is_part_of_libc() || elf::is_interposer(*module.map) ||
      object.soname().starts_with("libgcc_s.so")) {
    return Operators::kOurs;
  }
  if (const Elf64_Sym* release = object.definition("_ZdlPv")) {
    return is_in_interposer(object.bias() + release->st_value) ? Operators::kRuntime
                                                               : Operators::kOwn;
  }
  bool imports_any = false;
  bool binds_elsewhere = false;
  object.for_each_binding([&](const char* name, uintptr_t& slot) {
    if (name[0] != '_' || !is_operator(name)) return;
    // One that points into the module itself has not been bound yet.
    const bool may_be_ours = module.extent.contains(slot) || is_in_interposer(slot);
    imports_any |= may_be_ours;
    binds_elsewhere |= !may_be_ours && slot != 0;
  });
  // C++ that imports no operator has linked them in statically.
  const bool has_own = binds_elsewhere || (!imports_any && handles_exceptions(module.frame_index));
  return has_own ? Operators::kOwn : Operators::kOurs;
}

// Stays unknown for generated code, and for a module that was unloaded before anyone asked.
Operators operators_of(uint32_t module) {
  static constinit std::array<Operators, size_t{1} << 16> known{};
  if (module != 0 && known[module] == Operators::kUnknown && modules::get(module).map != nullptr) {
    known[module] = find_out(modules::get(module));
  }
  return known[module];
}

// A deleting destructor and operator delete may both end in a jump, and so leave no frame.
bool free_may_be_from_own_delete(uint32_t stack) {
  const wire::Location& call = steps::location(stack_tree::get(stack).location);
  if (call.function != 0 ||
      is_in_interposer(arch::target_of_call(modules::get(call.module).bias + call.offset + 1))) {
    return false;
  }
  for (uint32_t module = 1; module <= modules::count(); ++module) {
    if (operators_of(module) == Operators::kOwn) return true;
  }
  return false;
}

}  // namespace

bool mismatch_is_real(uint32_t allocated_stack, uint32_t released_stack, Family released_by) {
  const Locked locked(wiped_at_fork().tables_lock);
  return locked &&
         operators_of(stack_tree::innermost_module(allocated_stack)) == Operators::kOurs &&
         operators_of(stack_tree::innermost_module(released_stack)) == Operators::kOurs &&
         !(released_by == Family::kMalloc && free_may_be_from_own_delete(released_stack));
}

}  // namespace heapledger
