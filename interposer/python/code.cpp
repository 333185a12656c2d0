#include "interposer/python/code.h"

#include <algorithm>
#include <array>

#include "collector/wire/site_id.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/process.h"
#include "interposer/python/line_table.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/names.h"
#include "interposer/stack/steps.h"

namespace heapledger::python::code {
namespace {

struct Known {
  std::atomic<uintptr_t> object = 0;
  uint32_t module = 0;
  uint32_t function = 0;
  LineFinder lines;
};

// Changed under the tables lock, except that forget() may clear an object.
constinit std::array<Known, 4096> recent_code{};
constinit WordMap location_by_place;
constinit std::atomic<uint32_t> location_of_imports = 0;

Known& slot_for(uintptr_t object) { return recent_code[object * 0x9e3779b97f4a7c15 >> 52]; }

uint32_t location_at(const wire::Location& place) {
  const uint64_t key =
      wire::mix_id(wire::mix_id(1, uint64_t{place.module} << 32 | place.function), place.offset);
  if (const uint64_t known = location_by_place.find(key | 1)) return static_cast<uint32_t>(known);
  const uint32_t number = steps::add_location(place);
  location_by_place.set(key | 1, number);
  return number;
}

// A function of 0 marks the import system.
bool learn(uintptr_t object, ObjectReader& reader, Known& known) {
  static constinit LongText text;  // The caller's stack may be small.
  const auto& offsets = interpreter.layout.code;
  known.object = 0;
  text.clear();
  if (!reader.append_text(field(object + offsets.file), text)) return false;
  const bool is_import = text.view().starts_with("<frozen importlib._bootstrap");
  known.module = modules::of_python_file(is_import ? "<frozen importlib._bootstrap>" : text.view());
  text.clear();
  if (known.module == 0 || !reader.append_text(field(object + offsets.name), text)) return false;
  const uint32_t function = names::number_of(is_import ? wire::kImportFunction : text.view());
  if (function == 0) return false;
  if (is_import) location_of_imports = location_at({known.module, 0, function});
  known.function = is_import ? 0 : function;
  known.lines = LineFinder(field<int32_t>(object + offsets.first_line));
  known.object = object;
  return true;
}

// In bytes; negative before the first instruction.
int64_t offset_in(uintptr_t object, uintptr_t frame) {
  const Layout& layout = interpreter.layout;
  const uintptr_t instruction = frame + layout.frame.instruction;
  if (layout.has_frame_objects())
    return int64_t{field<int32_t>(instruction)} * (layout.minor == 9 ? 1 : 2);
  return static_cast<int64_t>(field(instruction) - (object + layout.code.fixed_bytes));
}

}  // namespace

std::optional<uint32_t> location_of(uintptr_t frame, ObjectReader& reader) {
  const Layout& layout = interpreter.layout;
  if (layout.minor >= 12 && field<uint8_t>(frame + layout.frame.role) >= kFirstShimOwner) return 0;
  constexpr uintptr_t kTagBits = 3;
  const uintptr_t object = field(frame + layout.frame.code) & ~kTagBits;
  if (!reader.pages().cover(object, layout.code.fixed_bytes) || field(object) == 0 ||
      reader.type_of(object) != interpreter.code_type) {
    return std::nullopt;
  }
  const int64_t offset = offset_in(object, frame);
  if (!layout.has_frame_objects()) {
    if (offset < -2 || offset > 2 * field<int64_t>(object + kLengthOffset)) return std::nullopt;
    if (offset < int64_t{2} * field<int32_t>(object + layout.code.first_traceable)) return 0;
  }
  const Locked locked(wiped_at_fork().tables_lock);
  Known& known = slot_for(object);
  if (!locked || (known.object != object && !learn(object, reader, known))) return std::nullopt;
  if (known.function == 0) return import_location();
  const uint32_t line =
      offset < 0 ? field<uint32_t>(object + layout.code.first_line)
                 : known.lines.line_at(layout.minor,
                                       reader.bytes_of(field(object + layout.code.line_table)),
                                       static_cast<uint32_t>(offset));
  return location_at({known.module, line, known.function});
}

uint32_t import_location() { return location_of_imports.load(std::memory_order_relaxed); }

bool is_top_level(uint32_t location) {
  return names::get(steps::location(location).function) == "<module>";
}

void forget(uintptr_t object) {
  slot_for(object).object.compare_exchange_strong(object, 0);
  ++interpreter.dead_code_objects;
  ++interpreter.changes;
}

}  // namespace heapledger::python::code
