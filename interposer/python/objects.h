// Reading the interpreter's objects without calling it. An address may be anything at all: what is
// not an object of the right type gives an empty result, and never a fault.
#pragma once

#include <cstdint>
#include <span>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/platform/text.h"
#include "interposer/python/interpreter.h"

namespace heapledger::python {

// For an address that is known to be readable.
template <class T = uintptr_t>
T field(uintptr_t address) {
  return *pointer_to<const T>(address);
}

using LongText = Text<1024>;

class ObjectReader {
 public:
  [[nodiscard]] ReadablePages& pages() { return pages_; }

  uintptr_t type_of(uintptr_t object) { return pages_.word_at(object + kTypeOffset); }
  // 0 if it is no type.
  uint64_t flags_of_type(uintptr_t type);

  // Appends a str in UTF-8. False if it is none.
  bool append_text(uintptr_t object, LongText& text);
  std::span<const uint8_t> bytes_of(uintptr_t object);

  // The visitor gets a key, and the address of the word that points to its value.
  using Visit = FunctionRef<void(uintptr_t key, uintptr_t value_slot)>;
  void for_each_item(uintptr_t dict, Visit visit);
  // Those that an instance has outside __slots__.
  void for_each_attribute(uintptr_t object, Visit visit);

 private:
  // `values` is their array, or 0 if they lie with the keys.
  void for_each_entry(uintptr_t keys, uintptr_t values, Visit visit);

  ReadablePages pages_;
};

}  // namespace heapledger::python
