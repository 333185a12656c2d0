#include "interposer/python/interpreter.h"

#include <algorithm>
#include <span>

#include "interposer/elf/link_chain.h"
#include "interposer/platform/text.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/stack/frame_rule.h"
#include "interposer/stack/modules.h"

namespace heapledger::python {
namespace {

constexpr std::string_view kLoop = "_PyEval_EvalFrameDefault";

void refuse(std::string_view reason) {
  Text<256> text;
  text << "Stacks have no Python frames, and small objects are not recorded, because " << reason
       << ". CPython 3.9 to 3.14 is supported, in its usual build.";
  notes::add(wire::NoteKind::kOther, text.view());
}

// 0 for one before 3.9, and for an alpha or beta, whose layout may still change.
int minor_version_of(const elf::Object& object) {
  constexpr uint64_t kReleaseCandidate = 0xc;
  if (const uintptr_t address = object.address_of_symbol("Py_Version")) {
    const uint64_t version = *pointer_to<const uint64_t>(address);
    const bool is_settled = version >> 24 == 3 && (version >> 4 & 0xf) >= kReleaseCandidate;
    return is_settled ? static_cast<int>(version >> 16 & 0xff) : 0;
  }
  if (object.definition("Py_NewRef") != nullptr) return 10;
  return object.definition("PyCMethod_New") != nullptr ? 9 : 0;
}

// It has no symbol. But it starts with the loop's frame already made, which no function does.
Range cold_part_of(Range loop, uintptr_t frame_index) {
  const FrameRule::Address frame =
      read_frame_rule(frame_index, loop.begin + loop.size() / 2).caller_sp;
  const FrameTable table = frame_table_at(frame_index);
  Range largest;
  for (uint32_t row = 1; row < table.count; ++row) {
    const Range code = {frame_index + table.rows[row - 1].function,
                        frame_index + table.rows[row].function};
    if (code.size() <= largest.size()) continue;
    const FrameRule::Address start = read_frame_rule(frame_index, code.begin).caller_sp;
    if (start.base == frame.base && start.offset == frame.offset) largest = code;
  }
  return largest;
}

}  // namespace

bool adopt(const link_map& map) {
  const elf::Object object(map);
  if (!options().python || object.definition(kLoop) == nullptr) return false;
  // An executable that has it linked in may also load a libpython, which then never runs.
  if (is_present()) return false;
  const int minor = minor_version_of(object);
  const auto* layout = std::ranges::find(kLayouts, minor, &Layout::minor);
  const char* obstacle = layout == kLayouts.end() ? "this version of Python is unknown" : nullptr;
  if (object.definition("_Py_DecRefShared") != nullptr) obstacle = "this Python is free-threaded";
  if (object.definition("_Py_NegativeRefcount") != nullptr)
    obstacle = "this Python is a debug build";
  if (obstacle != nullptr) {
    refuse(obstacle);
    return false;
  }
  interpreter.layout = *layout;
  interpreter.map = &map;
  interpreter.extent = elf::extent_of(map);
  interpreter.loop = {object.extent_of_symbol(kLoop)};
  interpreter.this_thread_state = function<uintptr_t()>("PyGILState_GetThisThreadState");
  interpreter.state_with_gil = function<uintptr_t()>(minor >= 13 ? "PyThreadState_GetUnchecked"
                                                                 : "_PyThreadState_UncheckedGet");
  interpreter.code_type = address_of_variable("PyCode_Type");
  interpreter.type_type = address_of_variable("PyType_Type");
  interpreter.str_type = address_of_variable("PyUnicode_Type");
  interpreter.int_type = address_of_variable("PyLong_Type");
  interpreter.module_type = address_of_variable("PyModule_Type");
  interpreter.function_type = address_of_variable("PyFunction_Type");
  interpreter.weak_types = {address_of_variable("_PyWeakref_RefType"),
                            address_of_variable("_PyWeakref_ProxyType"),
                            address_of_variable("_PyWeakref_CallableProxyType")};
  interpreter.reused_types = {
      address_of_variable("PyTuple_Type"), address_of_variable("PyFrame_Type"),
      address_of_variable("PyList_Type"), address_of_variable("PyDict_Type")};
  interpreter.stage = Stage::kLoaded;
  advance_epoch();
  return true;
}

void forget_library_at(Range extent) {
  if (is_present() && extent.contains(interpreter.extent.begin)) interpreter.stage = Stage::kAbsent;
}

uintptr_t address_of_function(std::string_view name) {
  return elf::Object(*interpreter.map).address_of_symbol(name);
}

// An executable that uses a library's variable has a copy of it, which is then the real one.
uintptr_t address_of_variable(std::string_view name) {
  const link_map* definer = elf::earlier_definer(name);
  return elf::Object(definer != nullptr ? *definer : *interpreter.map).address_of_symbol(name);
}

bool passes_inspection() {
  const auto basic_size = [](uintptr_t type) {
    return *pointer_to<size_t>(type + kBasicSizeOffset);
  };
  if (interpreter.this_thread_state == nullptr || interpreter.state_with_gil == nullptr ||
      interpreter.code_type == 0 || interpreter.type_type == 0 || interpreter.str_type == 0 ||
      interpreter.weak_types[0] == 0 ||
      basic_size(interpreter.code_type) != interpreter.layout.code.fixed_bytes) {
    refuse("this build of Python is unknown");
    interpreter.stage = Stage::kAbsent;
    advance_epoch();
    return false;
  }
  const Locked locked(wiped_at_fork().tables_lock);
  // Later versions say where on the C stack each call of the loop is.
  const uint32_t module =
      locked && interpreter.layout.minor == 9 ? modules::containing(interpreter.loop[0].begin) : 0;
  if (module != 0)
    interpreter.loop[1] = cold_part_of(interpreter.loop[0], modules::get(module).frame_index);
  return true;
}

}  // namespace heapledger::python
