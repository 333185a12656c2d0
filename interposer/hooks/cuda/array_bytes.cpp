#include "interposer/hooks/cuda/array_bytes.h"

#include <algorithm>
#include <initializer_list>

namespace heapledger::cuda {
namespace {

uint64_t bits_of_element(const ArrayShape& shape) {
  const auto is = [&](std::initializer_list<uint32_t> formats) {
    return std::ranges::count(formats, shape.format) != 0;
  };
  // Compressed blocks and video, whatever the channels.
  if (is({0x91, 0x92, 0x97, 0x98})) return 4;
  if (shape.format >= 0x93 && shape.format <= 0x9e) return 8;
  if (is({0xb0})) return 12;
  if (is({0xa2, 0xa5})) return 16;
  if (is({0x9f, 0xa1, 0xb2, 0xb4})) return 24;
  if (is({0x50, 0xa3, 0xa4, 0xa6, 0xa7, 0xa8, 0xa9})) return 32;
  if (is({0xb3, 0xb5})) return 48;
  if (is({0xb1})) return 64;
  const uint64_t of_channel = is({0x03, 0x0a, 0x20})                                       ? 32
                              : is({0x02, 0x09, 0x10, 0xc3, 0xc4, 0xc5, 0xc9, 0xca, 0xcb}) ? 16
                                                                                           : 8;
  return of_channel * shape.channels;
}

}  // namespace

uint64_t bytes_of_array(const ArrayShape& shape, uint32_t levels) {
  if ((shape.flags & ArrayShape::kHasNoMemory) != 0) return 0;
  const bool has_layers = (shape.flags & ArrayShape::kDepthIsLayers) != 0;
  const uint64_t longest = std::max({shape.width, shape.height, has_layers ? 0 : shape.depth});
  uint64_t elements = 0;
  for (uint32_t level = 0; level == 0 || (level < std::min(levels, 64U) && longest >> level != 0);
       ++level) {
    const auto halved = [&](uint64_t length) { return std::max<uint64_t>(length >> level, 1); };
    elements += halved(shape.width) * halved(shape.height) *
                (has_layers ? shape.depth : halved(shape.depth));
  }
  return elements * bits_of_element(shape) / 8;
}

}  // namespace heapledger::cuda
