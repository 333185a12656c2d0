#include "interposer/scan/python_variables.h"

#include "interposer/process/process.h"
#include "interposer/stack/names.h"

namespace heapledger {
namespace {

using python::interpreter;

constexpr size_t kModuleBytes = 56;
constexpr size_t kModuleDictOffset = 16;
constexpr size_t kModuleNameOffset = 48;
constexpr uint8_t kMostDots = 3;

}  // namespace

void PythonVariables::add_modules() {
  for (const SmallIndex::Item& item : nodes_.small().items()) {
    const uintptr_t object = item.address + python::kGcHeaderBytes;
    if (item.size == python::kGcHeaderBytes + kModuleBytes &&
        python::field(object + python::kTypeOffset) == interpreter.module_type &&
        python::field(object) != 0) {
      variables_.push_back(
          {python::field(object + kModuleNameOffset), python::field(object + kModuleDictOffset)});
    }
  }
}

// Such as __builtins__ and __loader__, or a key that is no name at all.
bool PythonVariables::is_special(uintptr_t key) {
  python::LongText text;
  return !graph_.reader().append_text(key, text) ||
         (text.view().starts_with("__") && text.view().ends_with("__"));
}

void PythonVariables::consider(uint32_t parent, uintptr_t key, uintptr_t slot, Claim claim) {
  python::ObjectReader& reader = graph_.reader();
  Variable variable = {key, python::field(slot), parent,
                       static_cast<uint8_t>(variables_[parent - 1].depth + 1), Has::kAttributes};
  const Nodes::Node node = nodes_.holding(variable.value);
  if (node == 0 || nodes_.mark_of(node) != Mark::kUnreached) return;
  const uint64_t flags = reader.flags_of_type(reader.type_of(variable.value));
  if ((flags & python::kIsType) != 0) {
    slot = variable.value + python::kTypeDictOffset;
    variable.value = reader.pages().word_at(slot);
    variable.has = Has::kItems;
  } else if (graph_.is_code(variable.value, node) ||
             (node >= Nodes::kSmall && (flags & python::kIsCollected) == 0)) {
    return;  // The latter holds nothing, and there are too many.
  }
  if (variable.value == 0 || is_special(key) || !variables_.reserve(variables_.size() + 1)) return;
  if (claim(static_cast<uint32_t>(variables_.size() + 1), slot)) variables_.push_back(variable);
}

void PythonVariables::for_each(Claim claim) {
  add_modules();
  for (uint32_t number = 1; number <= variables_.size(); ++number) {
    const Variable parent = variables_[number - 1];
    if (parent.depth == kMostDots) break;
    const auto visit = [&](uintptr_t key, uintptr_t slot) { consider(number, key, slot, claim); };
    parent.has == Has::kItems ? graph_.reader().for_each_item(parent.value, visit)
                              : graph_.reader().for_each_attribute(parent.value, visit);
  }
}

void PythonVariables::append_name(uint32_t variable, python::LongText& text) {
  const Variable& known = variables_[variable - 1];
  if (known.parent != 0) append_name(known.parent, text);
  if (!text.view().empty()) text << ".";
  graph_.reader().append_text(known.name, text);
  if (known.parent == 0 && text.view() == "__main__") text.clear();
}

uint32_t PythonVariables::name_of(uint32_t variable) {
  python::LongText text;
  append_name(variable, text);
  const Locked locked(wiped_at_fork().tables_lock);
  return locked ? names::number_of(text.view()) : 0;
}

}  // namespace heapledger
