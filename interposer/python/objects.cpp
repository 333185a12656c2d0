#include "interposer/python/objects.h"

#include <algorithm>
#include <array>
#include <utility>

namespace heapledger::python {
namespace {

void append_letter(uint32_t letter, LongText& text) {
  // Python has made these of the bytes in a file's name that are not UTF-8.
  const bool is_escaped_byte = letter >= 0xdc80 && letter <= 0xdcff;
  const size_t more = letter < 0x80 || is_escaped_byte ? 0
                      : letter < 0x800                 ? 1
                      : letter < 0x10000               ? 2
                                                       : 3;
  constexpr std::array<uint8_t, 4> kFirstBits = {0, 0xc0, 0xe0, 0xf0};
  std::array<char, 4> bytes = {static_cast<char>(kFirstBits[more] | letter >> (6 * more))};
  for (size_t i = 1; i <= more; ++i)
    bytes[i] = static_cast<char>(0x80 | (letter >> (6 * (more - i)) & 0x3f));
  text << std::string_view(bytes.data(), more + 1);
}

// From 3.13 on the values follow four bytes: capacity, size, embedded and valid.
constexpr size_t kValuesHeaderBytes = 8;

}  // namespace

uint64_t ObjectReader::flags_of_type(uintptr_t type) {
  constexpr int kMostMetaclasses = 4;
  uintptr_t meta = type;
  for (int step = 0; step < kMostMetaclasses && meta != 0; ++step) {
    meta = type_of(meta);
    if (meta == interpreter.type_type) return pages_.word_at(type + kTypeFlagsOffset);
    if ((pages_.word_at(meta + kTypeFlagsOffset) & kIsType) == 0) break;
  }
  return 0;
}

bool ObjectReader::append_text(uintptr_t object, LongText& text) {
  const auto& starts = interpreter.layout.text;
  if ((flags_of_type(type_of(object)) & kIsStr) == 0 || !pages_.cover(object, starts.ascii))
    return false;
  const auto state = field<uint8_t>(object + kTextStateOffset);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  const uintptr_t letters = !is_compact ? pages_.word_at(object + starts.other)
                                        : object + (is_ascii ? starts.ascii : starts.other);
  const size_t length = std::min(field(object + kLengthOffset), sizeof text);
  if (!pages_.cover_all({letters, letters + length * width})) return false;
  if (is_ascii && width == 1) {
    text << std::string_view(pointer_to<const char>(letters), length);
    return true;
  }
  for (size_t i = 0; i < length; ++i) {
    if (width == 1) append_letter(field<uint8_t>(letters + i), text);
    if (width == 2) append_letter(field<uint16_t>(letters + 2 * i), text);
    if (width == 4) append_letter(field<uint32_t>(letters + 4 * i), text);
  }
  return true;
}

std::span<const uint8_t> ObjectReader::bytes_of(uintptr_t object) {
  const uintptr_t start = object + kBytesOffset;
  const size_t length = pages_.word_at(object + kLengthOffset);
  if (!pages_.cover_all({start, start + length})) return {};
  return {pointer_to<const uint8_t>(start), length};
}

void ObjectReader::for_each_entry(uintptr_t keys, uintptr_t values, Visit visit) {
  if (!pages_.cover(keys, 40)) return;
  size_t count = 0;
  size_t entry_bytes = 24;  // A hash, a key and a value, or the last two.
  uintptr_t entries = 0;
  if (interpreter.layout.minor <= 10) {
    const size_t slots = field(keys + 8);
    count = field(keys + 32);
    entries = keys + 40 + slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
  } else {
    count = field(keys + 24);
    entries = keys + 32 + (size_t{1} << (field<uint8_t>(keys + 9) & 63));
    if (field<uint8_t>(keys + 10) != 0) entry_bytes = 16;
  }
  if (values != 0 && interpreter.layout.minor >= 13) {
    count = std::min<size_t>(count, pages_.word_at(values) & 0xff);
    values += kValuesHeaderBytes;
  }
  constexpr size_t kMostEntries = size_t{1} << 16;
  for (size_t i = 0; i < std::min(count, kMostEntries); ++i) {
    const uintptr_t end = entries + (i + 1) * entry_bytes;
    const uintptr_t slot = values != 0 ? values + 8 * i : end - 8;
    if (pages_.word_at(slot) != 0) visit(pages_.word_at(end - 16), slot);
  }
}

void ObjectReader::for_each_item(uintptr_t dict, Visit visit) {
  if (dict == 0) return;
  for_each_entry(pages_.word_at(dict + kDictKeysOffset), pages_.word_at(dict + kDictValuesOffset),
                 visit);
}

void ObjectReader::for_each_attribute(uintptr_t object, Visit visit) {
  const int minor = interpreter.layout.minor;
  const uintptr_t type = type_of(object);
  const uint64_t flags = flags_of_type(type);
  if (minor <= 10 || (flags & kHasManagedDict) == 0) {
    const auto offset = static_cast<intptr_t>(pages_.word_at(type + kDictOffsetOffset));
    if (flags != 0 && offset > 0) for_each_item(pages_.word_at(object + offset), visit);
    return;
  }
  // Until a dict is asked for there are only values, whose keys the class has.
  uintptr_t dict = pages_.word_at(object - kGcHeaderBytes - 8);
  uintptr_t values = 0;
  if (minor == 11) values = pages_.word_at(object - kGcHeaderBytes - 16);
  if (minor == 12 && dict % 2 != 0) values = std::exchange(dict, 0) + 1;
  if (minor >= 13 && (flags & kHasInlineValues) != 0)
    values = object + pages_.word_at(type + kBasicSizeOffset);
  if (dict != 0) {
    for_each_item(dict, visit);
  } else if (values != 0) {
    for_each_entry(pages_.word_at(type + interpreter.layout.shared_keys), values, visit);
  }
}

}  // namespace heapledger::python
