// The encoding of wire/codec.h in strings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "collector/wire/codec.h"

namespace heapledger::ledger {

inline std::span<const uint8_t> as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view as_text(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Item>
void append_item(std::string& bytes, const Item& item) {
  const size_t start = bytes.size();
  bytes.resize(start + wire::encoded_bound(item));
  auto* data = reinterpret_cast<uint8_t*>(bytes.data());
  bytes.resize(wire::encode(item, data + start) - data);
}

}  // namespace heapledger::ledger
